package corral

import (
	"context"
	"math/rand/v2"
	"time"
)

// refreshFrom is when the item's refresh window opens. Without a window, the lead
// of XFetch would grow with the rate of reads, and a very hot key would be
// refreshed without end.
func (it *item[V]) refreshFrom() time.Duration {
	return it.expires() - min(it.life.TTL/2, max(it.life.TTL/4, 2*it.cost))
}

// due reports whether this read should start a refresh of an item that it was served.
//
// Before expiry that is XFetch (Vattani, Chierichetti and Lowenstein, "Optimal
// Probabilistic Cache Stampede Prevention", VLDB 2015), aimed one load before the
// expiry so that the load has ended by then. A load that costs less than a
// hundredth of the lifetime counts as that much, or it would rarely be early.
func (c *Cache[V]) due(it *item[V], now time.Duration) bool {
	if now < it.refreshFrom() || int64(now) < it.nextRefresh.Load() {
		return false
	}
	if left := it.expires() - now; left > 0 {
		lead := float64(max(it.cost, it.life.TTL/100)) * c.options.Beta * rand.ExpFloat64()
		if c.options.Beta == 0 || float64(left-it.cost) > lead {
			return false
		}
	}
	// This keeps the readers of a hot key off the shard's lock while the refresh runs.
	it.nextRefresh.Store(int64(now + min(it.life.TTL/200, 20*time.Millisecond)))
	return true
}

// refresh reloads keys in the background, unless the fleet has just done so.
func (c *Cache[V]) refresh(ctx context.Context, keys []string, from origin[V]) {
	var flights []*flight[V]
	now := c.node.Now()
	for _, key := range keys {
		sh := c.lock(key)
		flights = c.addRefresh(flights, sh, key, c.memory.peek(key), from, now)
		sh.Unlock()
	}
	run[V]{cache: c, from: from, flights: flights}.start(ctx)
}

// addRefresh appends a background flight for the key, if it needs one. The shard is locked.
func (c *Cache[V]) addRefresh(flights []*flight[V], sh *shard[V], key string, previous *item[V], from origin[V], now time.Duration) []*flight[V] {
	if from.isNil() || sh.flights[key] != nil || sh.heldOff(key, now) != nil {
		return flights
	}
	f := c.newFlight(sh, key, previous)
	f.refresh, f.kept = true, true
	return append(flights, f)
}
