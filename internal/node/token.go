package node

import (
	"hash/crc32"
	"math/rand/v2"
	"sync/atomic"
)

// A token is 24 bits of its node's ID, by which corral inspect names the holder of
// a lease, and 40 bits of a count that starts at random. So one node's tokens
// differ, and those of two nodes are equal as rarely as 64 random bits.
const serialBits = 40

type tokens struct {
	mark   uint64
	serial atomic.Uint64
}

func (t *tokens) start(node string) {
	t.mark = markOf(node)
	t.serial.Store(rand.Uint64())
}

func markOf(node string) uint64 {
	return uint64(max(crc32.ChecksumIEEE([]byte(node))>>8, 1)) << serialBits
}

// Token returns a new token for a lease, or ID for a value. It is never zero.
func (n *Node) Token() uint64 { return n.tokens.mark | n.tokens.serial.Add(1)&(1<<serialBits-1) }

// Issued reports whether a token bears the mark of the node with that ID.
func Issued(node string, token uint64) bool { return token>>serialBits<<serialBits == markOf(node) }
