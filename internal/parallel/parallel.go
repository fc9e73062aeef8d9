// Package parallel runs the same work on many items at once.
package parallel

import (
	"sync"

	"golang.org/x/sync/errgroup"
)

// Each calls work for every item, at most limit at a time, and returns the first
// error. One failure does not stop the others.
func Each[T any](limit int, items []T, work func(T) error) error {
	if len(items) == 1 {
		return work(items[0])
	}
	var group errgroup.Group
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}

// Map calls work for every item, at most limit at a time, and returns the
// results in the order of the items.
func Map[T, R any](limit int, items []T, work func(T) R) []R {
	results := make([]R, len(items))
	slots := make(chan struct{}, limit)
	var group sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			results[i] = work(item)
		})
	}
	group.Wait()
	return results
}

// Do calls work for every item, at most limit at a time.
func Do[T any](limit int, items []T, work func(T)) {
	_ = Each(limit, items, func(item T) error {
		work(item)
		return nil
	})
}

// All runs the functions at once and returns the first error.
func All(work ...func() error) error {
	return Each(len(work), work, func(f func() error) error { return f() })
}
