package redisconn

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/redis/rueidis"
)

// Quorum is how many replicas must confirm a write. The zero value asks for none.
type Quorum struct {
	Replicas int
	Within   time.Duration
}

// A waitLine sends writes with a WAIT behind them. WAIT covers only its own
// connection's writes and blocks that connection, so it has a link of its own,
// and writes that arrive during one WAIT share the next.
type waitLine struct {
	link *link
	turn sync.Mutex // held while a batch is on the wire

	mu   sync.Mutex
	next *waitBatch
}

type waitBatch struct {
	cmds    []Command
	results []rueidis.RedisResult // the last one is WAIT's
	done    chan struct{}
}

// doConfirmed also reports, as an error, that too few replicas have the writes.
func (s *Server) doConfirmed(ctx context.Context, cmds []Command, quorum Quorum) ([]rueidis.RedisResult, error) {
	line := &s.waits
	line.mu.Lock()
	if line.next == nil {
		if !s.client.spawn(func() { line.send(quorum) }) {
			line.mu.Unlock()
			return failAll(len(cmds), errClosed), nil
		}
		line.next = &waitBatch{done: make(chan struct{})}
	}
	batch, from := line.next, len(line.next.cmds)
	batch.cmds = append(batch.cmds, cmds...)
	line.mu.Unlock()

	select {
	case <-ctx.Done():
		return failAll(len(cmds), ctx.Err()), nil
	case <-batch.done:
	}
	confirmed, err := batch.results[len(batch.cmds)].AsInt64()
	if err == nil && int(confirmed) < quorum.Replicas {
		err = s.explain(fmt.Errorf("%d of %d within %v", confirmed, quorum.Replicas, quorum.Within))
	}
	return batch.results[from : from+len(cmds)], err
}

func (line *waitLine) send(quorum Quorum) {
	line.turn.Lock()
	defer line.turn.Unlock()
	line.mu.Lock()
	batch := line.next
	line.next = nil
	line.mu.Unlock()
	wait := Command{
		Args:   []string{"WAIT", strconv.Itoa(quorum.Replicas), strconv.FormatInt(max(quorum.Within.Milliseconds(), 1), 10)},
		Blocks: quorum.Within + 100*time.Millisecond, // an idle Redis looks at its timeouts ten times a second
	}
	batch.results = line.link.doMany(context.Background(), append(batch.cmds, wait))
	close(batch.done)
}
