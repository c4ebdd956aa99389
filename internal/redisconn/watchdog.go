package redisconn

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// starvedSlowdown is how much slower the watchdog's time runs while the process
// is short of CPU. It never stops, so an outage is found then too.
const starvedSlowdown = 20

// The watchdog keeps the time for all timeouts, so that a command needs no timer
// of its own, and a busy process does not blame Redis for replies it has not read.
type watchdog struct {
	tick time.Duration

	mu      sync.Mutex // held while the checks run
	watches map[*watch]struct{}
}

// A watch is told how much time has passed, and reports whether it goes on.
type watch func(elapsed time.Duration) bool

func newWatchdog(timeout time.Duration) *watchdog {
	return &watchdog{tick: min(max(timeout/8, time.Millisecond), 50*time.Millisecond), watches: map[*watch]struct{}{}}
}

func (w *watchdog) run(ctx context.Context) {
	timer := time.NewTimer(w.tick)
	defer timer.Stop()
	for {
		began := time.Now()
		timer.Reset(w.tick)
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		runtime.Gosched() // a timer jumps the queue in which a connection's reader waits
		elapsed := w.tick
		if took := time.Since(began); took > 2*w.tick+time.Millisecond {
			elapsed = min(took/starvedSlowdown, w.tick)
		}
		w.mu.Lock()
		for check := range w.watches {
			if !(*check)(elapsed) {
				delete(w.watches, check)
			}
		}
		w.mu.Unlock()
	}
}

// every calls check at each tick. Once stop has returned, it is not running.
func (w *watchdog) every(check watch) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watches[&check] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.watches, &check)
	}
}

// after is time.AfterFunc on the watchdog's time. f must not block.
func (w *watchdog) after(d time.Duration, f func()) (stop func()) {
	return w.every(func(elapsed time.Duration) bool {
		if d -= elapsed; d > -w.tick { // the first tick began before the call
			return true
		}
		f()
		return false
	})
}
