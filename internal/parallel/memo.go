package parallel

import "sync"

// Memo computes a value once for each key, however many ask at once. The zero
// Memo is ready.
type Memo[K comparable, V any] struct{ results sync.Map }

// Get returns the outcome of the first compute that was given for key.
func (m *Memo[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	once, ok := m.results.Load(key)
	if !ok {
		once, _ = m.results.LoadOrStore(key, sync.OnceValues(compute))
	}
	return once.(func() (V, error))()
}
