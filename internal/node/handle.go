package node

// Store is the sealed interface behind corral.Store: only a type that embeds a
// Handle has its method.
type Store interface {
	node() *Node
}

// Handle makes the type that embeds it a Store.
type Handle struct{ n *Node }

// NewHandle returns a handle on n.
func NewHandle(n *Node) Handle { return Handle{n} }

func (h Handle) node() *Node { return h.n }

// Of returns the node of a store.
func Of(s Store) *Node { return s.node() }
