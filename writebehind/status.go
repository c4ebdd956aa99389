package writebehind

import (
	"context"
	"sync"
	"time"

	"github.com/corralcache/corral/internal/store"
)

// Status describes the fleet's queue for one cache.
type Status struct {
	Backlog     int           // writes that have yet to be flushed, after coalescing
	Oldest      time.Duration // how long ago the first of them was queued
	DeadLetters int
}

// Status asks the store. The cache's Stats has the last known Backlog, without I/O.
func (w *Writer[V]) Status(ctx context.Context) (Status, error) {
	if err := w.checkOpen(); err != nil {
		return Status{}, err
	}
	batch, err := w.take(ctx, store.Order{})
	status := Status{Backlog: batch.Status.Backlog, DeadLetters: batch.Status.DeadLetters}
	if status.Backlog > 0 {
		status.Oldest = max(w.node.StoreTime(w.node.Now()).Sub(time.UnixMicro(batch.Status.Oldest)), 0)
	}
	return status, err
}

// Drain waits until each write that the fleet has queued so far has been flushed,
// become a dead letter, or been replaced by a later Set or Delete. Meanwhile this
// node's workers do not wait for MaxDelay.
func (w *Writer[V]) Drain(ctx context.Context) error {
	if err := w.checkOpen(); err != nil {
		return err
	}
	return w.drain(ctx)
}

func (w *Writer[V]) drain(ctx context.Context) error {
	w.draining.Add(1)
	defer w.draining.Add(-1)
	w.nudge()
	last, answered := int64(-1), time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		batch, err := w.take(ctx, store.Order{})
		if err == nil {
			if answered = time.Now(); last < 0 {
				last = batch.Status.Latest
			}
			if batch.Status.Backlog == 0 || batch.Status.Oldest > last {
				return nil
			}
		} else if time.Since(answered) > patience {
			return err
		}
		if w.ctx.Err() != nil {
			return w.checkOpen()
		} else if !sleep(ctx, pause, nil) {
			return ctx.Err()
		}
	}
}

// health keeps the log to changes of state, and an origin that comes and goes from filling it.
type health struct {
	mu         sync.Mutex
	failing    bool // as the log last said
	quietUntil time.Time
}

func (w *Writer[V]) logHealth(result outcome, err error) {
	h := &w.health
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case result.outage && time.Now().After(h.quietUntil):
		h.failing, h.quietUntil = true, time.Now().Add(time.Minute)
		w.cache.Logger.Warn("writebehind: a flush failed, and will be tried again", "cache", w.cache.Name, "error", err)
	case h.failing && result.progress && err == nil:
		h.failing = false
		w.cache.Logger.Info("writebehind: the origin takes writes again", "cache", w.cache.Name)
	}
}
