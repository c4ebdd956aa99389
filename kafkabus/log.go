package kafkabus

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const linesAMinute = 10

// A logBudget keeps a topic full of the wrong thing from filling the log.
type logBudget struct {
	mu    sync.Mutex
	until time.Time
	left  int
}

func (b *logBudget) spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); now.After(b.until) {
		b.until, b.left = now.Add(time.Minute), linesAMinute
	}
	b.left--
	return b.left >= 0
}

// skip logs where the record is and not what it holds, which may be personal data.
func (c *Consumer) skip(record *kgo.Record, err error) {
	if total := c.skipped.Add(1); c.skipLog.spend() {
		c.options.Logger.Warn("kafkabus: a record cannot be read, and is skipped",
			"topic", record.Topic, "partition", record.Partition, "offset", record.Offset, "skipped", total, "error", err)
	}
}

func (c *Consumer) complain(message string, args ...any) {
	if c.failuresLog.spend() {
		c.options.Logger.Warn(message, args...)
	}
}
