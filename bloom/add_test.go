package bloom_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/bloom"
	"github.com/corralcache/corral/internal/store"
	"github.com/corralcache/corral/internal/store/faulty"
)

// on is a hook for one method.
func on(method string, hook func(faulty.Call) error) faulty.Hook {
	return func(_ context.Context, call faulty.Call) error {
		if call.Method != method {
			return nil
		}
		return hook(call)
	}
}

func fail(faulty.Call) error { return faulty.ErrCut }

func TestAFailedAddOpensTheFilterOnEveryNode(t *testing.T) {
	for fault, begin := range map[string]func(*faulty.Driver){
		"cut off":      (*faulty.Driver).Cut,
		"request lost": func(link *faulty.Driver) { link.Before(on("AddBits", fail)) },
	} {
		t.Run(fault, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				a, b := f.join(bloom.Options{}), f.join(bloom.Options{})
				begin(a.link)
				began := time.Now()
				for _, key := range numbered("new", 10) {
					equal(f, "unavailable", errors.Is(a.Add(f.Context(), key), corral.ErrStoreUnavailable), true)
					passes(f, a, key)
					passes(f, b, key)
				}
				if took := time.Since(began); took > store.Lease {
					f.Errorf("the adds took %v; only the first should wait", took)
				}
				time.Sleep(30 * time.Second)
				passes(f, b, "new0")
				equal(f, "a silent node is named", stats(f, b.Filter).SilentNode != "", true)

				a.link.Restore()
				a.link.Before(nil)
				wait(f, b.Filter)
				passes(f, b, numbered("new", 10)...)
				refuses(f, a, "absent")
				equal(f, "listings", f.listed(), 1)
			})
		})
	}
}

func TestARenewalThatWasHeldUpPromisesNothing(t *testing.T) {
	inFleet(t, func(f *fleet) {
		a, b := f.join(bloom.Options{}), f.join(bloom.Options{})
		held := make(chan func(), 1)
		a.link.Before(on("AddBits", func(call faulty.Call) error {
			if len(held) == 0 {
				held <- call.Finish
			}
			return faulty.ErrCut
		}))
		time.Sleep(time.Second)
		equal(f, "failed", a.Add(f.Context(), "new") != nil, true)
		(<-held)()
		passes(f, b, "new")
	})
}

func TestABacklogIsStoredWholeBeforeTheFilterIsTrusted(t *testing.T) {
	for backlog, listings := range map[int]int{3000: 1, 101_000: 2} {
		inFleet(t, func(f *fleet) {
			options, keys := bloom.Options{Capacity: 200_000}, numbered("new", backlog)
			a, b := f.join(options), f.join(options)
			a.link.Cut()
			f.insert(keys...)
			equal(f, "failed", a.Add(f.Context(), keys...) != nil, true)
			a.link.After(on("AddBits", func(faulty.Call) error {
				if passing(f, b, keys[0], keys[backlog-1]) != 2 {
					f.Error("a key was refused while the backlog was sent")
				}
				return nil
			}))
			a.link.Restore()
			wait(f, b.Filter)
			passes(f, b, keys...)
			equal(f, "listings", f.listed(), listings)
		})
	}
}

func TestANodeThatDiesWithKeysIsMadeGoodByARebuild(t *testing.T) {
	inFleet(t, func(f *fleet) {
		a, b := f.join(bloom.Options{}), f.join(bloom.Options{})
		a.link.Cut()
		f.insert("new")
		_ = a.Add(f.Context(), "new")

		// It might still be running, so a rebuild does not forget it yet.
		must(f, b.Rebuild(f.Context()))
		f.insert("newer")
		_ = a.Add(f.Context(), "newer")
		passes(f, b, "newer")

		equal(f, "Close reports the keys", errors.Is(a.Close(), corral.ErrStoreUnavailable), true)
		wait(f, b.Filter)
		passes(f, b, "old", "new", "newer")
		refuses(f, b, "absent")
		equal(f, "listings", f.listed(), 3)
	})
}

func TestAnEmptiedStoreWaitsForTheNodesThatItForgot(t *testing.T) {
	inFleet(t, func(f *fleet) {
		a, b := f.join(bloom.Options{}), f.join(bloom.Options{})
		a.link.Cut()
		time.Sleep(time.Minute / 2)
		f.server.Flush()
		time.Sleep(time.Second)
		f.insert("new")
		_ = a.Add(f.Context(), "new")
		passes(f, b, "new")
	})
}

func TestALongOutageCostsNoRebuild(t *testing.T) {
	inFleet(t, func(f *fleet) {
		a, b := f.join(bloom.Options{}), f.join(bloom.Options{})
		a.link.Cut()
		b.link.Cut()
		time.Sleep(10 * time.Minute)
		a.link.Restore()
		time.Sleep(time.Second)
		b.link.Restore()
		wait(f, a.Filter)
		equal(f, "listings", f.listed(), 1)
	})
}

func TestConcurrentAddsShareCalls(t *testing.T) {
	inFleet(t, func(f *fleet) {
		a, keys := f.join(bloom.Options{}), numbered("new", 100)
		a.link.Before(on("AddBits", func(faulty.Call) error {
			time.Sleep(time.Millisecond)
			return nil
		}))
		before := a.link.Calls("AddBits")
		var adds sync.WaitGroup
		for _, key := range keys {
			adds.Go(func() {
				if err := a.Add(f.Context(), key); err != nil || passing(f, a, key) == 0 {
					f.Errorf("%s was refused: %v", key, err)
				}
			})
		}
		adds.Wait()
		if calls := a.link.Calls("AddBits") - before; calls > 3 {
			f.Errorf("%d calls", calls)
		}
	})
}
