package parallel

import "sync"

// Batch serialises requests and handles together all those that arrived while
// the previous ones were being handled. The zero value is ready.
type Batch[T any] struct {
	mu      sync.Mutex
	next    *round[T]
	running sync.Mutex
}

type round[T any] struct {
	items []T
	done  chan struct{}
	err   error
}

// Submit waits until handle, this caller's or another's, has run on a group of
// items that includes item, and returns its error.
func (b *Batch[T]) Submit(item T, handle func([]T) error) error {
	b.mu.Lock()
	leads := b.next == nil
	if leads {
		b.next = &round[T]{done: make(chan struct{})}
	}
	r := b.next
	r.items = append(r.items, item)
	b.mu.Unlock()

	if leads {
		b.running.Lock()
		b.mu.Lock()
		b.next = nil
		b.mu.Unlock()
		r.err = handle(r.items)
		b.running.Unlock()
		close(r.done)
	}
	<-r.done
	return r.err
}
