package writebehind

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/internal/store"
)

// Set queues the key's new value. Once it has returned nil the write is in the store,
// and reads see it as they would a change followed by the cache's Delete.
//
// After corral.ErrStoreUnavailable the write may or may not be carried out; after any
// other error it will not. A write that has begun goes on when ctx ends, bounded by
// the store's timeout.
func (w *Writer[V]) Set(ctx context.Context, key string, value V) error {
	payload, err := w.encode(value)
	if err != nil {
		return err
	}
	return w.append(ctx, store.QueuedWrite{Key: key, Op: store.OpSet, Value: payload})
}

// Delete queues the key's removal from the origin, as Set does a value. Reads get
// corral.ErrNotFound.
func (w *Writer[V]) Delete(ctx context.Context, key string) error {
	return w.append(ctx, store.QueuedWrite{Key: key, Op: store.OpDelete})
}

// Increment queues the addition of delta, which may be negative, as Set does a value.
// A key that does not exist counts from zero.
func (w *Writer[V]) Increment(ctx context.Context, key string, delta int64) error {
	if w.options.Add == nil {
		return errNoAdd
	} else if delta < -store.MaxDelta || delta > store.MaxDelta {
		return errDeltaTooLarge
	}
	return w.append(ctx, store.QueuedWrite{Key: key, Op: store.OpIncrement, Delta: delta})
}

var errDeltaTooLarge = errors.New("writebehind: a key's queued increments must add up to less than 2^53; use Set")

// From either size on a parcel takes no more writes, so that no script holds Redis for long.
const parcelWrites, parcelBytes = 256, 1 << 20

// The outbox appends one parcel at a time. Writes that arrive meanwhile share the
// next, so a burst costs few round trips and a lone write no delay. Each caller waits
// for its parcel, which bounds what the outbox holds.
type outbox struct {
	sender uint64
	turn   chan struct{} // held while appending; guards serial
	serial uint64

	mu   sync.Mutex
	open *parcel
}

type parcel struct {
	writes []store.QueuedWrite
	bytes  int

	done       chan struct{}
	admissions []store.Admission
	err        error
}

func (w *Writer[V]) append(ctx context.Context, write store.QueuedWrite) error {
	if err := w.enter(); err != nil {
		return err
	}
	defer w.writing.Done()
	if err := w.cache.CheckKey(write.Key); err != nil {
		return err
	} else if err := ctx.Err(); err != nil {
		return err
	}

	o := &w.outbox
	o.mu.Lock()
	p := o.open
	carries := p == nil || len(p.writes) >= parcelWrites || p.bytes >= parcelBytes
	if carries {
		p = &parcel{done: make(chan struct{})}
		o.open = p
	}
	place := len(p.writes)
	p.writes, p.bytes = append(p.writes, write), p.bytes+len(write.Key)+len(write.Value.Bytes)
	o.mu.Unlock()
	if carries {
		w.carry(context.WithoutCancel(ctx), p) // the parcel is other callers' too
	}
	<-p.done

	switch {
	case errors.Is(p.err, store.ErrRefused):
		return fmt.Errorf("%w: %w", ErrBacklogFull, p.err)
	case p.err != nil:
		return p.err
	case p.admissions[place] == store.BacklogFull:
		return fmt.Errorf("%w: %d writes and dead letters are waiting; see to the origin, or raise Options.MaxBacklog", ErrBacklogFull, w.options.MaxBacklog)
	case p.admissions[place] == store.DeltaTooLarge:
		return errDeltaTooLarge
	}
	return nil
}

// carry takes a parcel to the queue, and then its keys out of the cache. A load that
// began before the queue had them loses its lease, and a later one finds them.
// Putting the values in the cache instead would let racing writers leave it with
// one, and the queue with another.
func (w *Writer[V]) carry(ctx context.Context, p *parcel) {
	defer close(p.done)
	if w.send(ctx, p); p.err != nil {
		return // if the queue has them all the same, their flush invalidates
	}
	keys := make([]string, 0, len(p.writes))
	for i, write := range p.writes {
		if p.admissions[i] == store.Queued {
			keys = append(keys, write.Key)
		}
	}
	slices.Sort(keys)
	w.invalidate(ctx, slices.Compact(keys))
}

func (w *Writer[V]) send(ctx context.Context, p *parcel) {
	o := &w.outbox
	o.turn <- struct{}{}
	defer func() { <-o.turn }()
	o.mu.Lock()
	if o.open == p {
		o.open = nil
	}
	o.mu.Unlock()

	p.err = errors.New("writebehind: the cache's Filter panicked") // for the others, if it does
	w.addToFilter(ctx, p.writes)
	o.serial++
	var status store.QueueStatus
	var doubt error // of an attempt that may have arrived
	p.err = w.insist(ctx, func() (err error) {
		p.admissions, status, err = w.queue.Append(ctx, w.cache.Name, store.Parcel{
			Sender: o.sender, Serial: o.serial, Writes: p.writes, MaxBacklog: w.options.MaxBacklog,
		})
		if !errors.Is(err, store.ErrRefused) {
			doubt = err
		}
		return err
	})
	if doubt != nil && errors.Is(p.err, store.ErrRefused) {
		// A full store may have evicted that attempt's receipt, so its refusal proves nothing.
		p.err = fmt.Errorf("%w: %w", corral.ErrStoreUnavailable, doubt)
	}
	if p.err != nil {
		return
	}
	w.backlog.Store(int64(status.Backlog))
	// A worker that sleeps knows when the oldest write is due, unless that is one of these.
	if status.Ready >= w.options.BatchSize || status.Ready > 0 && status.Ready <= len(p.writes) && w.options.MaxDelay < pollEvery {
		w.nudge()
	}
}

func (w *Writer[V]) addToFilter(ctx context.Context, writes []store.QueuedWrite) {
	keys := make([]string, 0, len(writes))
	for _, write := range writes {
		if write.Op != store.OpDelete || write.Delta != 0 {
			keys = append(keys, write.Key)
		}
	}
	if len(keys) > 0 {
		w.cache.AddToFilter(ctx, keys...)
	}
}
