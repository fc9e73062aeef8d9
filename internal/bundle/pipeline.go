package bundle

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// window is the weight that a pipeline has under way.
const window = 32

// pipeline prepares steps side by side and finishes them one by one, in the
// order given. Weight is taken in that order too, so no step waits for a later one.
type pipeline struct {
	room  *semaphore.Weighted
	queue chan chan func()
	done  chan struct{}
}

func newPipeline() *pipeline {
	p := &pipeline{room: semaphore.NewWeighted(window), queue: make(chan chan func(), window), done: make(chan struct{})}
	go func() {
		defer close(p.done)
		for prepared := range p.queue {
			(<-prepared)()
		}
	}()
	return p
}

// add runs prepare soon, and the function that it returns in its turn.
func (p *pipeline) add(weight int64, prepare func() (finish func())) {
	_ = p.room.Acquire(context.Background(), weight) // that context never ends
	prepared := make(chan func(), 1)
	p.queue <- prepared
	go func() {
		finish := prepare()
		prepared <- func() {
			finish()
			p.room.Release(weight)
		}
	}()
}

func (p *pipeline) wait() {
	close(p.queue)
	<-p.done
}
