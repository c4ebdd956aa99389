package bloom_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/bloom"
	"github.com/corralcache/corral/memstore"
)

// useInCaches has one cache write, and another on the same filter read.
func useInCaches(t *testing.T, open func() corral.Store) {
	o, ctx := &origin{keys: []string{"old"}}, t.Context()
	var filter *bloom.Filter
	var caches [2]*corral.Cache[string]
	for i := range caches {
		store := open()
		if store != nil || filter == nil {
			filter = o.open(t, bloom.Options{Store: store})
		}
		// Two names, so that a value never stands in for the filter's answer.
		cache, err := corral.New(corral.Options[string]{Name: name + strings.Repeat("2", i), TTL: time.Hour, Store: store, Filter: filter})
		must(t, err)
		t.Cleanup(func() { _ = cache.Close() })
		caches[i] = cache
	}
	wait(t, filter)
	_, err := caches[1].Get(ctx, "set", echo)
	equal(t, "an absent key", errors.Is(err, corral.ErrNotFound), true)

	must(t, caches[0].Set(ctx, "set", "v"))
	_, err = caches[0].WriteThrough(ctx, "written", echo)
	must(t, err)
	var asked []string
	_, err = caches[1].GetMany(ctx, []string{"old", "absent", "set", "written"}, func(_ context.Context, keys []string) (map[string]string, error) {
		asked = keys
		return nil, nil
	})
	must(t, err)
	equal(t, "loaded", strings.Join(asked, " "), "old set written")
	equal(t, "listings", o.listed(), 1)
}

func TestWithoutAStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { useInCaches(t, func() corral.Store { return nil }) })
}

func TestOnMemstore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := memstore.New()
		defer first.Close()
		useInCaches(t, func() corral.Store {
			store := first.Node()
			t.Cleanup(func() { _ = store.Close() })
			return store
		})
	})
}

func TestRatesAndStats(t *testing.T) {
	for _, rate := range []float64{0.5, 0.1, 0.01, 0.001} {
		synctest.Test(t, func(t *testing.T) {
			const capacity, tries = 20_000, 50_000
			o := &origin{keys: numbered("user:", capacity), takes: time.Second}
			filter := o.open(t, bloom.Options{Capacity: capacity, FalsePositiveRate: rate})
			synctest.Wait()
			equal(t, "before the build", stats(t, filter), bloom.Stats{Building: true})
			wait(t, filter)
			passes(t, filter, o.keys...)

			s, through := stats(t, filter), float64(passing(t, filter, numbered("nobody:", tries)...))
			if math.Abs(through-rate*tries) > 4*math.Sqrt(rate*tries) {
				t.Errorf("%v of %d absent keys got through at a rate of %v", through, tries, rate)
			}
			if math.Abs(float64(s.Keys)/capacity-1) > 0.02 || math.Abs(s.Fill-0.5) > 0.04 || math.Abs(s.FalsePositiveRate/rate-1) > 0.1 {
				t.Errorf("at a rate of %v: %+v", rate, s)
			}
		})
	}
}

func TestAnOverfullFilterSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		filter := (&origin{keys: numbered("", 30_000)}).open(t, bloom.Options{Capacity: 1})
		wait(t, filter)
		if s := stats(t, filter); s.Fill != 1 || s.FalsePositiveRate != 1 || s.Keys < 1000 {
			t.Errorf("%+v", s)
		}
	})
}

func TestBadOptions(t *testing.T) {
	for want, change := range map[string]func(*bloom.Options){
		`Name is "a:b"`:            func(o *bloom.Options) { o.Name = "a:b" },
		"Capacity is 0":            func(o *bloom.Options) { o.Capacity = 0 },
		"over 256 MiB":             func(o *bloom.Options) { o.Capacity = math.MaxInt32 },
		"FalsePositiveRate is 1;":  func(o *bloom.Options) { o.FalsePositiveRate = 1 },
		"FalsePositiveRate is NaN": func(o *bloom.Options) { o.FalsePositiveRate = math.NaN() },
		"Lag is -1s":               func(o *bloom.Options) { o.Lag = -time.Second },
		"Keys is nil":              func(o *bloom.Options) { o.Keys = nil },
		"Store is not open":        func(o *bloom.Options) { o.Store = (*memstore.Store)(nil) },
	} {
		options := bloom.Options{Name: name, Capacity: 10, Keys: new(origin).list}
		change(&options)
		if _, err := bloom.New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestANodeWithoutKeysLeavesTheBuildToOthers(t *testing.T) {
	inFleet(t, func(f *fleet) {
		store := memstore.New()
		defer store.Close()
		filter, err := bloom.New(bloom.Options{Name: name, Capacity: 10, Store: store})
		must(f, err)
		defer filter.Close()
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		for _, err := range []error{filter.Wait(ctx), filter.Rebuild(f.Context())} {
			if err == nil || !strings.Contains(err.Error(), "Options.Keys") {
				f.Errorf("got %v", err)
			}
		}
		passes(f, filter, "absent")
		wait(f, f.open(f, bloom.Options{Store: store}))
		refuses(f, filter, "absent")
	})
}

func TestClose(t *testing.T) {
	inFleet(t, func(f *fleet) {
		a, b := f.join(bloom.Options{}), f.join(bloom.Options{})
		f.with(func() { f.takes = time.Minute })
		rebuilt := make(chan error)
		go func() { rebuilt <- a.Rebuild(f.Context()) }()
		synctest.Wait()
		must(f, errors.Join(a.Close(), a.Close()))
		_, checked := a.MayContain(f.Context(), "absent")
		for _, err := range []error{<-rebuilt, checked, a.Wait(f.Context()), a.Rebuild(f.Context())} {
			equal(f, "closed", errors.Is(err, corral.ErrClosed), true)
		}
		equal(f, "building", stats(f, b.Filter).Building, false)

		must(f, a.Add(f.Context(), "late")) // a cache that outlives its filter
		time.Sleep(10 * time.Second)
		passes(f, b, "old", "late")
		refuses(f, b, "absent")
	})
}
