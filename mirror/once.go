package mirror

import "sync"

// once does each keyed piece of work one time, and gives every caller its outcome.
type once[K comparable, V any] struct {
	mu   sync.Mutex
	work map[K]func() (V, error)
}

func (o *once[K, V]) do(key K, work func() (V, error)) (V, error) {
	o.mu.Lock()
	if o.work == nil {
		o.work = map[K]func() (V, error){}
	}
	if o.work[key] == nil {
		o.work[key] = sync.OnceValues(work)
	}
	outcome := o.work[key]
	o.mu.Unlock()
	return outcome()
}

// untilDone does each keyed piece of work for one caller at a time, until it has succeeded once.
type untilDone[K comparable] struct {
	mu    sync.Mutex
	tasks map[K]*task
}

type task struct {
	sync.Mutex
	done bool
}

func (u *untilDone[K]) do(key K, work func() error) error {
	u.mu.Lock()
	if u.tasks == nil {
		u.tasks = map[K]*task{}
	}
	if u.tasks[key] == nil {
		u.tasks[key] = &task{}
	}
	t := u.tasks[key]
	u.mu.Unlock()
	t.Lock()
	defer t.Unlock()
	if t.done {
		return nil
	}
	err := work()
	t.done = err == nil
	return err
}
