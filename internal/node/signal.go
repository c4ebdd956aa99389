package node

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// A signal wakes one goroutine, now or when it next looks.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A latch opens once and stays open.
type latch struct {
	opened *atomic.Bool
	ch     chan struct{}
}

func newLatch() latch { return latch{new(atomic.Bool), make(chan struct{})} }

func (l latch) open() {
	if !l.opened.Swap(true) {
		close(l.ch)
	}
}

func (l latch) wait(ctx context.Context) error {
	if l.opened.Load() {
		return nil
	}
	select {
	case <-l.ch:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pause waits for d or for the signal, which may be nil, and reports false if
// the node was closed.
func (n *Node) pause(d time.Duration, s signal) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-s:
	case <-n.ctx.Done():
	}
	return n.ctx.Err() == nil
}

// backoff is jittered so that a fleet does not return all at once, and stays
// under a second so that it returns soon.
func backoff(failures int) time.Duration {
	limit := min(50*time.Millisecond<<min(failures, 5), time.Second)
	return limit/2 + rand.N(limit/2)
}
