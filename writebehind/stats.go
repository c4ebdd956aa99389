package writebehind

import (
	"context"
	"sync"
	"time"

	"github.com/corralcache/corral/internal/store"
)

// Stats describe the fleet's queue for one cache.
type Stats struct {
	Backlog     int           `json:"backlog"`   // writes that have yet to be flushed, after coalescing
	Oldest      time.Duration `json:"oldest_ns"` // how long ago the first of them was queued
	DeadLetters int           `json:"dead_letters"`
}

// Stats asks the store. The cache's Stats has the last known Backlog, without I/O.
func (w *Writer[V]) Stats(ctx context.Context) (Stats, error) {
	if err := w.checkOpen(); err != nil {
		return Stats{}, err
	}
	batch, err := w.take(ctx, store.Order{})
	stats := Stats{Backlog: batch.Status.Backlog, DeadLetters: batch.Status.DeadLetters}
	if stats.Backlog > 0 {
		stats.Oldest = max(w.node.StoreTime(w.node.Now()).Sub(time.UnixMicro(batch.Status.Oldest)), 0)
	}
	return stats, err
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
