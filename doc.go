// Package corral is a cache that keeps a slow or costly origin standing. Memory
// is level 1; Redis or Valkey, if a Store is given, is level 2.
//
// A node is one process, and the fleet is all nodes on one store. However many
// callers miss a key, on however many nodes, the fleet makes one load: the callers
// on a node share a flight, and of the flights only the one that holds the key's
// lease calls the origin. A load that an invalidation has overtaken is never
// stored. When the store fails, reads go on without it.
//
// Start with [New] and [Cache.Get]. docs/guarantees.md states each promise with
// its limits, and docs/architecture.md is a guide to the source.
package corral
