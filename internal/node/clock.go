package node

import "time"

// Now is the local instant.
func (n *Node) Now() time.Duration { return time.Since(n.born) }

// StoreTime converts a local instant to the store's clock.
func (n *Node) StoreTime(local time.Duration) time.Time {
	return time.Unix(0, int64(local)+n.offset.Load())
}

// Local converts a time on the store's clock to a local instant.
func (n *Node) Local(t time.Time) time.Duration {
	return time.Duration(t.UnixNano() - n.offset.Load())
}

// setClock takes a reading of the store's clock made between two local instants.
// The offset errs on the large side, so that entries seem older, never younger.
// It is kept while readings allow it, since a slow reply says little.
func (n *Node) setClock(reading time.Time, sent, received time.Duration) {
	most, least := reading.UnixNano()-int64(sent), reading.UnixNano()-int64(received)
	if offset := n.offset.Load(); offset > most || offset < least {
		n.offset.Store(most)
	}
}
