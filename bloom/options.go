package bloom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"reflect"
	"time"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/internal/bitmap"
	"github.com/corralcache/corral/internal/node"
)

// Options configure a filter. A zero field is the safe default.
type Options struct {
	// Name is shared by the filters of that name in the fleet: up to 128 letters,
	// digits, "_", "-" and ".". It may be the cache's. Required.
	Name string
	// Capacity is the number of keys to make room for. With more, the filter lets
	// more absent keys through. Required.
	Capacity int
	// FalsePositiveRate is the share of absent keys that get through at Capacity,
	// from 1e-9 to 0.5. The default is 0.01, which takes 1.2 bytes a key.
	FalsePositiveRate float64
	// Store keeps the filter for the fleet. Without one it lives in this process
	// only, and knows nothing of keys that other processes create.
	Store corral.Store

	// Keys lists every key that the origin has, in any order. An error ends the list,
	// and the build with it. It is called, on one node at a time, whenever the filter
	// has to be built. A node without it leaves that to the others.
	Keys func(ctx context.Context) iter.Seq2[string, error]
	// Lag is how long after its Add a key may take to show in Keys, because of an open
	// transaction, a replica or a write-behind queue. A build waits until the keys
	// added before it are that old. The default is 2 s; corral.Off is none.
	Lag time.Duration
	// RebuildEvery builds the filter again when it is this old, which drops deleted
	// keys. By default it is built only when it has to be.
	RebuildEvery time.Duration
	// MaxSilence is how long the filter waits for a node that has fallen silent, and
	// may be writing keys that it cannot add. Everything gets through meanwhile; then
	// the filter is built again without that node. The default is a minute.
	MaxSilence time.Duration

	// Logger gets changes of state. The default is slog.Default().
	Logger *slog.Logger
}

// resolved returns the options with their defaults, and the bitmap that they ask for.
func (o Options) resolved() (Options, bitmap.Shape, error) {
	var errs []error
	refuse := func(field, format string, args ...any) {
		errs = append(errs, fmt.Errorf("bloom: Options.%s %s", field, fmt.Sprintf(format, args...)))
	}
	resolve := func(field string, d *time.Duration, byDefault time.Duration) {
		if *d < 0 && *d != corral.Off {
			refuse(field, "is %v; use zero for the default, corral.Off, or a positive duration", *d)
		}
		*d = max(cmp.Or(*d, byDefault), 0)
	}
	if node.CheckName(o.Name) != nil {
		refuse("Name", `is %.140q; use 1 to 128 letters, digits, "_", "-" and "."`, o.Name)
	}
	o.FalsePositiveRate = cmp.Or(o.FalsePositiveRate, 0.01)
	shape, fits := bitmap.Fit(o.Capacity, o.FalsePositiveRate)
	switch rate := o.FalsePositiveRate; {
	case !(rate >= 1e-9 && rate <= 0.5): // NaN too
		refuse("FalsePositiveRate", "is %v; use a fraction from 1e-9 to 0.5, such as 0.01 for 1 %%", rate)
	case o.Capacity <= 0:
		refuse("Capacity", "is %d; give the number of keys that you expect, with room to grow", o.Capacity)
	case !fits:
		refuse("Capacity", "is %d, which takes over 256 MiB; raise FalsePositiveRate, or split the keys among filters", o.Capacity)
	}
	resolve("Lag", &o.Lag, 2*time.Second)
	resolve("RebuildEvery", &o.RebuildEvery, 0)
	resolve("MaxSilence", &o.MaxSilence, time.Minute)
	if o.Keys == nil && o.Store == nil {
		refuse("Keys", "is nil, and without a Store no other node can build the filter; give the function that lists the keys")
	} else if o.Keys == nil && o.RebuildEvery > 0 {
		refuse("Keys", "is nil, and RebuildEvery needs it; give the function that lists the keys")
	}
	if v := reflect.ValueOf(o.Store); o.Store != nil && (v.Kind() == reflect.Pointer && v.IsNil() || node.Of(o.Store) == nil) {
		refuse("Store", "is not open; use the one that redisstore.Open or memstore.New returns, or leave the field out")
	}
	o.Logger = cmp.Or(o.Logger, slog.Default()).With("filter", o.Name)
	return o, shape, errors.Join(errs...)
}
