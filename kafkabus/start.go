package kafkabus

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type partition struct {
	topic  string
	number int32
}

// A starter gives a consumer without a group each partition, from a point in time.
//
// kgo's AfterMilli would do, but it asks for the first record since then, and for the
// end in case there is none. A record that arrives between the two is never read, so
// the end is asked for first.
type starter struct {
	client  *kgo.Client
	since   time.Time
	started map[partition]bool
}

func (s *starter) start(ctx context.Context, offered []partition) error {
	var fresh []partition
	for _, p := range offered {
		if !s.started[p] {
			fresh = append(fresh, p)
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	const end = -1
	offsets, err := s.list(ctx, fresh, end)
	if err != nil {
		return err
	}
	recent, err := s.list(ctx, fresh, s.since.UnixMilli())
	if err != nil {
		return err
	}
	maps.Copy(offsets, recent)
	for p, offset := range offsets {
		s.started[p] = true
		s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{p.topic: {p.number: kgo.NewOffset().At(offset)}})
	}
	return nil
}

// list leaves out the partitions that have no record from that time on.
func (s *starter) list(ctx context.Context, partitions []partition, timestamp int64) (map[partition]int64, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = 1 // the end is then before any open transaction
	for _, p := range partitions {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != p.topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.topic})
		}
		asked, topic := kmsg.NewListOffsetsRequestTopicPartition(), &request.Topics[len(request.Topics)-1]
		asked.Partition, asked.Timestamp = p.number, timestamp
		topic.Partitions = append(topic.Partitions, asked)
	}
	reply, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return nil, err
	}
	offsets := map[partition]int64{}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("topic %q, partition %d: %w", topic.Topic, p.Partition, err)
			} else if p.Offset >= 0 {
				offsets[partition{topic.Topic, p.Partition}] = p.Offset
			}
		}
	}
	return offsets, nil
}
