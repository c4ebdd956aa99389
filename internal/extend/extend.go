// Package extend is how corral's own packages reach into a cache, without any of
// it becoming public.
package extend

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/corralcache/corral/internal/codec"
	"github.com/corralcache/corral/internal/node"
)

// Point is embedded in a cache.
type Point[V any] struct{ parts Parts[V] }

func (p *Point[V]) extension() *Parts[V] { return &p.parts } //nolint:unused // Of calls it

// Of returns the parts of a *corral.Cache[V].
func Of[V any](cache interface{ extension() *Parts[V] }) *Parts[V] { return cache.extension() }

// Parts are set by corral.New, except for Overlay.
type Parts[V any] struct {
	Name          string
	Node          *node.Node
	Codec         *codec.Set[V] // its Check has passed only if the node is Shared
	MaxValueBytes int
	Logger        *slog.Logger
	// Clone copies a value if the cache has been told how, and otherwise returns it.
	Clone func(V) V
	// CheckKey refuses a key that is too long, and any key once the cache is closed.
	CheckKey func(key string) error
	// AddToFilter tells the cache's filter, if it has one, of keys that now exist.
	AddToFilter func(ctx context.Context, keys ...string)

	Overlay atomic.Pointer[Overlay[V]]
}

// Overlay stands between a cache and its origin, for writes that the origin has
// yet to get.
type Overlay[V any] struct {
	// Load answers each key, in order. It may ask origin, for any of the keys, as
	// often as it needs. It runs as a loader does: under the gate and the leases.
	Load func(ctx context.Context, keys []string, origin func(ctx context.Context, keys []string) []Answer[V]) []Answer[V]
	// Backlog is the last known number of such writes. It does no I/O.
	Backlog func() int
	// Retired lets another overlay take its place.
	Retired atomic.Bool
}

// Answer is the result of loading one key.
type Answer[V any] struct {
	Value V
	Err   error
}
