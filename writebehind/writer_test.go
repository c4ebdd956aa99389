package writebehind_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/internal/store"
	"github.com/corralcache/corral/internal/store/faulty"
	"github.com/corralcache/corral/memstore"
	"github.com/corralcache/corral/writebehind"
)

func TestBatchesGoBySizeOrAge(t *testing.T) {
	both(t, func(t *testing.T, f *fleet) {
		p := f.node(options{BatchSize: 3, MaxDelay: 10 * sec})
		p.set("a", 1)
		pass(9 * sec)
		p.set("a", 2) // which does not start the wait again
		p.add("b", 1)
		pass(sec - ms)
		equal(t, "early batches", len(f.batches()), 0)
		equal(t, "Stats.Backlog", p.cache.Stats().Backlog, 2)
		pass(2 * ms)
		equal(t, "by age", f.batches(), [][]write{{set("a", 2), add("b", 1)}})

		for _, key := range []string{"c", "d", "e", "f"} {
			p.set(key, 1)
		}
		pass(0)
		equal(t, "by size", f.batches()[1:], [][]write{{set("c", 1), set("d", 1), set("e", 1)}})
		pass(5 * sec)
		status, err := p.Stats(t.Context())
		must(t, err)
		status.Oldest = status.Oldest.Round(sec)
		equal(t, "status", status, writebehind.Stats{Backlog: 1, Oldest: 5 * sec})
	})
}

func TestNoDelay(t *testing.T) {
	both(t, func(t *testing.T, f *fleet) {
		f.node(options{MaxDelay: corral.Off}).set("a", 1)
		pass(0)
		equal(t, "batches", f.batches(), [][]write{{set("a", 1)}})
	})
}

func TestWritesCoalesce(t *testing.T) {
	both(t, func(t *testing.T, f *fleet) {
		p := f.node(options{})
		p.add("sum", 5)
		p.add("sum", -2)
		p.add("reset", 9)
		p.set("reset", 10)
		p.add("reset", 1)
		p.set("gone", 1)
		must(t, p.Delete(t.Context(), "gone"))
		must(t, p.Delete(t.Context(), "back"))
		p.add("back", 4)
		p.drain()
		equal(t, "batches", f.batches(), [][]write{{add("sum", 3), set("reset", 11), del("gone"), set("back", 4)}})
	})
}

func TestAWriteDuringAFlushFollowsIt(t *testing.T) {
	both(t, func(t *testing.T, f *fleet) {
		p := f.node(options{Workers: 4, MaxDelay: corral.Off})
		f.hooks(taking(10*sec), nil) // five leases
		p.set("k", 1)
		pass(sec)
		p.set("k", 2)
		p.set("other", 1)
		pass(8 * sec)
		equal(t, "batches", f.batches(), [][]write{{set("k", 1)}, {set("other", 1)}})
		pass(2 * sec)
		equal(t, "the origin", f.table()["k"], 1)
		p.reads("k", 2)
		must(t, p.Delete(t.Context(), "k"))
		p.drain()
		equal(t, "batches", f.batches()[2:], [][]write{{set("k", 2)}, {del("k")}})
		equal(t, "the origin", f.table(), map[string]int64{"other": 1})
	})
}

func TestAnotherNodeFlushes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, first := newOrigin(), memstore.New()
		second := first.Node()
		t.Cleanup(func() { must(t, errors.Join(first.Close(), second.Close())) })
		producer, watcher := newPeer(t, o, first, options{Workers: corral.Off}), newPeer(t, o, first, options{Workers: corral.Off})
		producer.add("k", 1)
		pass(time.Minute)
		equal(t, "Stats.Backlog", watcher.cache.Stats().Backlog, 1)
		left, err := producer.Close(t.Context())
		must(t, err)
		equal(t, "left", left, 1)
		newPeer(t, o, second, options{})
		pass(2 * sec)
		equal(t, "the origin", o.table(), map[string]int64{"k": 1})
		equal(t, "Stats.Backlog", watcher.cache.Stats().Backlog, 0)
	})
}

func TestAFullBacklogRefuses(t *testing.T) {
	both(t, func(t *testing.T, f *fleet) {
		p := f.node(options{MaxBacklog: 2})
		p.set("a", 1)
		p.add("b", 1)
		is(t, p.Set(t.Context(), "c", 1), writebehind.ErrBacklogFull)
		p.add("b", 1)
		_, err := p.get("c")
		is(t, err, corral.ErrNotFound)
		p.drain()
		p.set("c", 2)
		p.drain()
		equal(t, "the origin", f.table(), map[string]int64{"a": 1, "b": 2, "c": 2})
	})
}

func TestALostReplyCountsOnce(t *testing.T) {
	shared(t, func(t *testing.T, f *fleet) {
		p := f.node(options{})
		var lost sync.Map
		p.link.After(func(_ context.Context, call faulty.Call) error {
			if call.Method == "Append" || call.Method == "Settle" {
				if _, again := lost.LoadOrStore(call.Method, true); !again {
					return faulty.ErrCut
				}
			}
			return nil
		})
		p.add("k", 1)
		p.drain()
		equal(t, "appends", p.link.Calls("Append"), 2)
		equal(t, "batches", f.batches(), [][]write{{add("k", 1)}})
	})
}

func TestARefusalAfterALostReplyLeavesTheWriteInDoubt(t *testing.T) {
	shared(t, func(t *testing.T, f *fleet) {
		p := f.node(options{})
		var lost atomic.Bool
		p.link.After(func(_ context.Context, call faulty.Call) error {
			if call.Method == "Append" && !lost.Swap(true) {
				return faulty.ErrCut
			}
			return nil
		})
		p.link.Before(func(_ context.Context, call faulty.Call) error {
			if call.Method == "Append" && lost.Load() {
				return store.ErrRefused // as a full store does that has evicted the receipt
			}
			return nil
		})
		err := p.Increment(t.Context(), "k", 1)
		is(t, err, corral.ErrStoreUnavailable)
		equal(t, "said not to be queued", errors.Is(err, writebehind.ErrBacklogFull), false)
		is(t, p.Increment(t.Context(), "k", 1), writebehind.ErrBacklogFull)
		p.drain()
		equal(t, "the origin", f.table()["k"], 1)
	})
}

func TestConcurrentWritesShareRoundTrips(t *testing.T) {
	shared(t, func(t *testing.T, f *fleet) {
		p := f.node(options{})
		p.link.Before(func(context.Context, faulty.Call) error { time.Sleep(ms); return nil })
		var writers sync.WaitGroup
		for range 1000 {
			writers.Go(func() { _ = p.Increment(t.Context(), "k", 1) })
		}
		writers.Wait()
		if calls := p.link.Calls("Append"); calls > 5 {
			t.Errorf("%d appends", calls)
		}
		p.reads("k", 1000)
	})
}

func TestCloseDrains(t *testing.T) {
	both(t, func(t *testing.T, f *fleet) {
		p := f.node(options{MaxDelay: time.Hour, BatchSize: 7})
		var accepted atomic.Int64
		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() {
				for ; ; time.Sleep(ms) {
					if err := p.Increment(t.Context(), strconv.Itoa(i%3), 1); err != nil {
						if !errors.Is(err, corral.ErrClosed) {
							t.Error(err)
						}
						return
					}
					accepted.Add(1)
				}
			})
		}
		time.Sleep(20 * ms)
		for range 2 {
			all.Go(func() {
				if left, err := p.Close(t.Context()); left != 0 || err != nil {
					t.Error(left, err)
				}
			})
		}
		all.Wait()
		rows := f.table()
		equal(t, "the sum", rows["0"]+rows["1"]+rows["2"], accepted.Load())
		p.reads("0", rows["0"])
		is(t, p.Drain(t.Context()), corral.ErrClosed)
		_, err := p.Requeue(t.Context(), 1)
		is(t, err, corral.ErrClosed)
		newWriter(t, p.cache, options{Flush: f.flush})
	})
}

func TestCloseReportsWhatIsLeft(t *testing.T) {
	both(t, func(t *testing.T, f *fleet) {
		p := f.node(options{})
		f.rows["a"] = 0
		f.hooks(taking(time.Hour), nil)
		p.set("a", 1)
		p.set("b", 1)
		p.reads("a", 1)
		ctx, cancel := context.WithTimeout(t.Context(), 5*sec)
		defer cancel()
		began := time.Now()
		left, err := p.Close(ctx)
		is(t, err, context.DeadlineExceeded)
		equal(t, "left", left, 2)
		equal(t, "the wait", time.Since(began), 5*sec)
		equal(t, "lost", strings.Contains(err.Error(), "lost"), f.server == nil)
		if f.server == nil {
			p.reads("a", 0)
			return
		}
		must(t, p.cache.Clear(t.Context()))
		p.reads("a", 1)
		f.hooks(nil, nil)
		f.node(options{}).drain()
		equal(t, "the origin", f.table(), map[string]int64{"a": 1, "b": 1})
	})
}

func TestCloseDoesNotWaitForLaterWritesOrADeadStore(t *testing.T) {
	shared(t, func(t *testing.T, f *fleet) {
		a, b := f.node(options{}), f.node(options{})
		f.hooks(func(ctx context.Context, writes []write) error { return b.Increment(ctx, writes[0].Key+"x", 1) }, taking(10*ms))
		a.add("k", 1)
		left, err := a.Close(t.Context())
		must(t, err)
		equal(t, "left", left, 0)

		pass(100 * ms)
		b.link.Cut()
		left, err = b.Close(t.Context())
		is(t, err, corral.ErrStoreUnavailable)
		equal(t, "left", left > 0, true)
	})
}

func TestBadInput(t *testing.T) {
	shared(t, func(t *testing.T, f *fleet) {
		says := func(err error, want string) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a word of %s", err, want)
			}
		}
		cache := newCache(t, corral.Options[int64]{})
		for want, o := range map[string]options{
			"Options.Flush":     {},
			"Options.BatchSize": {Flush: f.flush, BatchSize: -1},
			"Options.MaxDelay":  {Flush: f.flush, MaxDelay: -sec},
			"Options.Workers":   {Workers: corral.Off},
			"Options.Store":     {Flush: f.flush, Store: (*memstore.Store)(nil)},
		} {
			_, err := writebehind.New(t.Context(), cache, o)
			says(err, want)
		}
		_, err := writebehind.New(t.Context(), nil, options{Flush: f.flush})
		says(err, "nil")

		p := f.node(options{})
		_, err = writebehind.New(t.Context(), p.cache, options{Flush: f.flush})
		says(err, "has a Writer")
		says(p.Set(t.Context(), strings.Repeat("k", 5000), 1), "MaxKeyBytes")
		says(p.Increment(t.Context(), "k", math.MinInt64), "2^53")
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		is(t, p.Set(ended, "k", 1), context.Canceled)

		store, _ := f.connect()
		texts := newWriter(t, newCache(t, corral.Options[string]{Store: store, MaxValueBytes: 10}), writebehind.Options[string]{Workers: corral.Off})
		says(texts.Increment(t.Context(), "k", 1), "Options.Add")
		says(texts.Set(t.Context(), "k", "more than ten bytes"), "MaxValueBytes")
		p.holds(0, 0)
	})
}

func TestWithoutAStoreValuesNeedNoEncoding(t *testing.T) {
	type page struct {
		tags  []string
		views int64
	}
	synctest.Test(t, func(t *testing.T) {
		var flushed []page
		cache := newCache(t, corral.Options[page]{Clone: func(p page) page { return page{slices.Clone(p.tags), p.views} }})
		w := newWriter(t, cache, writebehind.Options[page]{
			Add: func(p page, delta int64) page { return page{p.tags, p.views + delta} },
			Flush: func(_ context.Context, writes []writebehind.Write[page]) error {
				flushed = append(flushed, writes[0].Value)
				return nil
			},
		})
		tags := []string{"a"}
		must(t, w.Set(t.Context(), "k", page{tags, 1}))
		tags[0] = "changed"
		must(t, w.Increment(t.Context(), "k", 2))
		must(t, w.Drain(t.Context()))
		equal(t, "flushed", flushed, []page{{[]string{"a"}, 3}})
	})
}

// keySet is a filter whose rebuild a test can imitate.
type keySet struct{ sync.Map }

func (s *keySet) Add(_ context.Context, keys ...string) error {
	for _, key := range keys {
		s.Store(key, true)
	}
	return nil
}

func (s *keySet) MayContain(_ context.Context, keys ...string) (answers []bool, _ error) {
	for _, key := range keys {
		_, ok := s.Load(key)
		answers = append(answers, ok)
	}
	return answers, nil
}

func TestWritesReachTheFilter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, filter := newOrigin(), new(keySet)
		cache := newCache(t, corral.Options[int64]{Filter: filter})
		p := &peer{Writer: newWriter(t, cache, options{Flush: o.flush}), t: t, cache: cache, origin: o}
		p.add("new", 1)
		p.reads("new", 1)
		filter.Clear()
		p.drain()
		pass(0)
		p.reads("new", 1)
	})
}
