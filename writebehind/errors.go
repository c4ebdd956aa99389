package writebehind

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Errors to test for with [errors.Is].
var (
	// ErrBacklogFull means that a write was not queued, because MaxBacklog was reached
	// or Redis is full.
	ErrBacklogFull = errors.New("writebehind: the backlog is full")

	// ErrPoison is what Flush wraps in its error when no retry can help. The write at
	// fault becomes a dead letter as soon as it is found.
	ErrPoison = errors.New("writebehind: the origin will never take the write")
)

// PartialError is what Flush returns, unwrapped, when it has committed all of a batch
// but these keys' writes. A corral.KeyErrors that Flush passes on promises no such thing.
type PartialError map[string]error

// Error names the first key.
func (e PartialError) Error() string {
	if len(e) == 0 {
		return "writebehind: no write failed"
	}
	first := slices.Min(slices.Collect(maps.Keys(e)))
	return fmt.Sprintf("writebehind: %d writes failed; %.100q: %v", len(e), first, e[first])
}

// Unwrap lets [errors.Is] and [errors.As] see every key's error.
func (e PartialError) Unwrap() []error { return slices.Collect(maps.Values(e)) }
