package transfer

import "sync"

// maxStrikes is how many failures in a row show that fetching more would be waste.
const maxStrikes = 8

// strikes holds the distinct things that failed since anything last succeeded.
type strikes[T comparable] struct {
	mu     sync.Mutex
	failed map[T]bool
}

// add notes a failure and reports whether it is the one that puts an end to trying.
func (s *strikes[T]) add(what T) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failed == nil {
		s.failed = map[T]bool{}
	}
	before := len(s.failed)
	s.failed[what] = true
	return before < maxStrikes && len(s.failed) == maxStrikes
}

// clear notes a success. Once out, it stays out, since that has been reported.
func (s *strikes[T]) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.failed) < maxStrikes {
		s.failed = nil
	}
}

func (s *strikes[T]) out() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.failed) >= maxStrikes
}
