package mirror

import (
	"io"
	"sync/atomic"
)

// maxFetches is how often a corrupt blob is read before the run gives up on it.
const maxFetches = 4

// meter reports a blob's progress. Bytes that are read again don't count twice.
type meter struct {
	report   func(done, total int64)
	furthest atomic.Int64
}

func (m *meter) watch(body io.ReadCloser, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	return &meteredReader{ReadCloser: body, meter: m}, nil
}

type meteredReader struct {
	io.ReadCloser
	meter *meter
	read  int64
}

func (r *meteredReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.read += int64(n)
	if r.read > r.meter.furthest.Load() {
		r.meter.report(r.read-r.meter.furthest.Swap(r.read), 0)
	}
	return n, err
}
