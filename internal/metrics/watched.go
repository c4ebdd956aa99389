package metrics

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/internal/option"
)

// Cache is a *corral.Cache of any type of value.
type Cache interface{ Stats() corral.Stats }

// Watched is a set of caches with distinct names. The zero value is empty.
type Watched struct {
	mu     sync.Mutex
	caches map[string]Cache
}

// Add adds a cache, unless its name is taken.
func (w *Watched) Add(cache Cache) error {
	if option.IsNil(cache) {
		return errors.New("the cache is nil; check the error of corral.New")
	}
	name := cache.Stats().Name
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.caches[name] != nil {
		return fmt.Errorf("a cache named %q is watched already, and their series would collide; call Unwatch first, or use another name", name)
	}
	if w.caches == nil {
		w.caches = map[string]Cache{}
	}
	w.caches[name] = cache
	return nil
}

// Remove removes the cache of that name, if there is one.
func (w *Watched) Remove(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.caches, name)
}

// Stats reads every cache.
func (w *Watched) Stats() []corral.Stats {
	w.mu.Lock()
	caches := slices.Collect(maps.Values(w.caches))
	w.mu.Unlock()
	stats := make([]corral.Stats, len(caches))
	for i, cache := range caches {
		stats[i] = cache.Stats()
	}
	return stats
}
