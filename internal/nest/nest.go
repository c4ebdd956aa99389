// Package nest follows loaders that call a cache themselves: whose place at the
// gate the inner load may borrow, and whether waiting for it would never end.
package nest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/corralcache/corral/internal/gate"
)

// Call is a call of the origin in progress. A nil *Call is a plain caller.
type Call struct {
	Gate    *gate.Gate   // stands for the cache
	Ticket  *gate.Ticket // of a load; nil for a write
	Writing string       // the key of a write

	outer *Call

	mu      sync.Mutex
	waitsOn []*Target
}

// Target is something that a Call can wait for: a key's flight.
type Target struct {
	// Call is the one that the flight itself waits for, if any.
	Call atomic.Pointer[Call]
}

type contextKey struct{}

// With returns a context that carries call.
func With(ctx context.Context, call *Call) context.Context {
	call.outer = From(ctx)
	return context.WithValue(ctx, contextKey{}, call)
}

// From returns the innermost call that ctx carries, or nil.
func From(ctx context.Context) *Call {
	call, _ := ctx.Value(contextKey{}).(*Call)
	return call
}

// Lender returns the ticket of the nearest enclosing load at g, or nil.
func (c *Call) Lender(g *gate.Gate) *gate.Ticket {
	for ; c != nil; c = c.outer {
		if c.Gate == g && c.Ticket != nil {
			return c.Ticket
		}
	}
	return nil
}

// Writes reports whether an enclosing call is a write of the key.
func (c *Call) Writes(g *gate.Gate, key string) bool {
	for ; c != nil; c = c.outer {
		if c.Gate == g && c.Ticket == nil && c.Writing == key {
			return true
		}
	}
	return false
}

// Wait notes that c waits for t, until Done, and reports false if t in turn
// waits for c. The edge is added before the search, so of two calls that close a
// cycle together at least one sees it.
func (c *Call) Wait(t *Target) bool {
	if c == nil {
		return true
	}
	c.mu.Lock()
	c.waitsOn = append(c.waitsOn, t)
	c.mu.Unlock()

	seen := map[*Call]bool{nil: true}
	for targets := []*Target{t}; len(targets) > 0; targets = targets[1:] {
		next := targets[0].Call.Load()
		if next == c {
			return false
		}
		if !seen[next] {
			seen[next] = true
			next.mu.Lock()
			targets = append(targets, next.waitsOn...)
			next.mu.Unlock()
		}
	}
	return true
}

// Done ends a Wait, whatever it reported.
func (c *Call) Done(t *Target) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.waitsOn, t)
	c.waitsOn = slices.Delete(c.waitsOn, i, i+1)
}
