package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/corralcache/corral/internal/store"
)

// quietFor keeps a store that comes and goes from filling the log.
const quietFor = 10 * time.Second

// The breaker is opened and closed by heartbeats, so no caller ever pays for a
// probe. A failed call only asks for one: it may have met a single dead shard,
// which the driver fails fast, and which must not cost the use of the others.
type breaker struct {
	cause        atomic.Pointer[error] // nil while closed
	suspectUntil atomic.Int64          // a call has failed lately
	errors       atomic.Uint64

	mu         sync.Mutex // orders changes of state, and guards the rest
	logged     string     // the cause that the log still shows, if any
	quietUntil time.Duration
}

// Down reports whether the breaker is open.
func (n *Node) Down() bool { return n.breaker.cause.Load() != nil }

// StoreErrors counts the failed calls of the store.
func (n *Node) StoreErrors() uint64 { return n.breaker.errors.Load() }

// Ready returns nil if the store may be called. A new node first waits for its
// clock and its bus, so that what it reads can be dated and kept.
func (n *Node) Ready(ctx context.Context) error {
	n.start()
	if !n.Down() {
		if err := n.probed.wait(ctx); err != nil {
			return err
		}
	}
	if cause := n.breaker.cause.Load(); cause != nil {
		return *cause
	}
	return n.listening.wait(ctx)
}

// Call makes a call of the driver under the breaker.
func (n *Node) Call(ctx context.Context, call func() error) error {
	if err := n.Ready(ctx); err != nil {
		return err
	}
	return n.note(ctx, call())
}

// note tells the breaker how a call ended, and marks its error.
func (n *Node) note(ctx context.Context, err error) error {
	switch {
	case err == nil || errors.Is(err, store.ErrRefused):
		return err
	case ctx.Err() != nil:
		return ctx.Err() // the caller left; the store is not to blame
	}
	n.breaker.errors.Add(1)
	if !n.suspect() {
		n.breaker.suspectUntil.Store(int64(n.Now() + store.Lease))
		n.beatNow.raise()
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func (n *Node) suspect() bool { return int64(n.Now()) < n.breaker.suspectUntil.Load() }

func (n *Node) openBreaker(cause error) {
	b := &n.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	if n.ctx.Err() != nil && n.Down() {
		return
	}
	b.cause.Store(&cause)
	// A new cause is worth a line: a server that comes back may refuse the password.
	if text := cause.Error(); text != b.logged && n.Now() >= b.quietUntil {
		b.logged, b.quietUntil = text, n.Now()+quietFor
		n.log().Error("corral: working without the store until it answers", "error", cause)
	}
}

func (n *Node) closeBreaker() {
	b := &n.breaker
	if !n.Down() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cause.Store(nil)
	if b.logged != "" {
		b.logged = ""
		n.log().Info("corral: the store is in use again")
	}
}
