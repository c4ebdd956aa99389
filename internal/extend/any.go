package extend

import "github.com/corralcache/corral/internal/node"

// Any is a *corral.Cache of any type of value.
type Any interface{ place() (string, *node.Node) }

func (p *Point[V]) place() (string, *node.Node) { return p.parts.Name, p.parts.Node }

// PlaceOf returns a cache's name and node.
func PlaceOf(cache Any) (name string, n *node.Node) { return cache.place() }
