package server

import "time"

// Access is one request and its answer. Its strings are outside text.
type Access struct {
	Time   time.Time `json:"time"`
	Client string    `json:"client"`
	Method string    `json:"method"`
	// Path is escaped, and has no query, which may hold a secret.
	Path      string  `json:"path"`
	Status    int     `json:"status"`
	Bytes     int64   `json:"bytes"`
	Seconds   float64 `json:"seconds"`
	UserAgent string  `json:"user_agent"`
	// Error is why the store failed or the reply was cut. The client is not told.
	Error string `json:"error,omitempty"`
}

// accessLog hands on requests in batches, so that replies do not queue for one
// write each. If the log falls far behind, they wait: none goes unlogged.
type accessLog struct {
	queue          chan Access
	closing, ended chan struct{}
}

func startLog(write func([]Access)) *accessLog {
	l := &accessLog{queue: make(chan Access, 512), closing: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(l.ended)
		var batch []Access
		for open := true; open; batch = batch[:0] {
			select {
			case access := <-l.queue:
				batch = append(batch, access)
			case <-l.closing:
				open = false
			}
			for range len(l.queue) {
				batch = append(batch, <-l.queue)
			}
			write(batch)
		}
	}()
	return l
}

func (l *accessLog) add(access Access) {
	select {
	case l.queue <- access:
	case <-l.ended:
	}
}

// close writes what is queued.
func (l *accessLog) close() {
	close(l.closing)
	<-l.ended
}
