// Package interrupt lets a signal end a read that takes no context.
package interrupt

import "context"

// Read returns the result of read, or the context's error as soon as there is one. A read of a pipe
// or a terminal can't be cancelled, so it is left to end with the program.
func Read(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
