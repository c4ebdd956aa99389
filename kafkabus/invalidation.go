// Package kafkabus carries invalidations of corral caches over Kafka.
//
// The caches of one store need none of this: they hear each other through Redis.
// It is for services that cache the same data in different Redis servers or in
// memory alone, and for changes that already flow through Kafka.
//
// A [Publisher] writes invalidations to a topic. A [Consumer] reads that topic, or
// any other with a function that maps its records, and invalidates as the methods
// of a cache do: loads in progress are fenced too.
package kafkabus

import (
	"fmt"
	"slices"

	"github.com/corralcache/corral/internal/node"
)

// An Invalidation names what has changed at the origin.
type Invalidation struct {
	// Cache is the Options.Name of the cache that Keys and Patterns are in.
	Cache string
	// Keys are as for Cache.Delete.
	Keys []string
	// Patterns are as for Cache.DeleteMatching, so each costs a scan. "*" clears the cache.
	Patterns []string
	// Tags are as for Cache.InvalidateTags. They reach every cache, whatever Cache says.
	Tags []string
}

// A batch is invalidations, merged: one for each cache.
type batch map[string]*Invalidation

// add takes all of an invalidation that can be applied, so that a bad item does
// not keep its neighbours cached, and says what is wrong with the rest.
func (b batch) add(in Invalidation) (err error) {
	if in.Cache != "" || len(in.Keys)+len(in.Patterns) > 0 {
		if err = node.CheckName(in.Cache); err != nil {
			err, in = fmt.Errorf("keys and patterns need a cache, and %w", err), Invalidation{Tags: in.Tags}
		}
	}
	merged := b[in.Cache]
	if merged == nil {
		merged = &Invalidation{Cache: in.Cache}
		b[in.Cache] = merged
	}
	merged.Keys = append(merged.Keys, in.Keys...)
	for _, tag := range in.Tags {
		if refusal := node.CheckTags([]string{tag}); refusal != nil {
			err = refusal
		} else {
			merged.Tags = append(merged.Tags, tag)
		}
	}
	for _, pattern := range in.Patterns {
		if len(pattern) > node.MaxPatternBytes {
			err = fmt.Errorf("a pattern of %d bytes is over the limit of %d; use a shorter one", len(pattern), node.MaxPatternBytes)
		} else {
			merged.Patterns = append(merged.Patterns, pattern)
		}
	}
	return err
}

// addAll is add for several.
func (b batch) addAll(invalidations []Invalidation) error {
	var first error
	for _, in := range invalidations {
		if err := b.add(in); first == nil {
			first = err
		}
	}
	return first
}

func distinct(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}
