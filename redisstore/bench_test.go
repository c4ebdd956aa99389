package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/corralcache/corral/internal/store"
	"github.com/corralcache/corral/internal/testserver"
)

// BenchmarkDriver sets the driver's part of a hit and of a miss beside the same
// work by hand on a default rueidis client.
func BenchmarkDriver(b *testing.B) {
	r, ctx, value := testserver.StartRedis(b), context.Background(), strings.Repeat("v", 200)
	r.Do("SET", "corral:users:hit", value)
	d, body := openStore(b, r.URL()).driver, []byte(value)
	bare, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{r.Addr}, DisableCache: true})
	must(b, err)
	defer bare.Close()
	var serial atomic.Uint64
	hit := [2]func() error{
		func() error { return bare.Do(ctx, bare.B().Get().Key("corral:users:hit").Build()).Error() },
		func() error { return readOne(ctx, d, "hit") },
	}
	miss := [2]func() error{
		func() error {
			key := "corral:users:" + strconv.FormatUint(serial.Add(1), 10)
			bare.Do(ctx, bare.B().Get().Key(key).Build())
			return bare.Do(ctx, bare.B().Set().Key(key).Value(value).Px(time.Minute).Build()).Error()
		},
		func() error {
			token := serial.Add(1)
			key := strconv.FormatUint(token, 10)
			_ = readOne(ctx, d, key)
			d.Acquire(ctx, "users", []store.Claim{{Key: key, Token: token}})
			return d.Commit(ctx, "users", []store.Outcome{{Key: key, Token: token, Action: store.Fill, Body: body, Keep: time.Minute}})[0].Err
		},
	}
	// One caller goes first: a rueidis client that has once pipelined always does.
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint("hit/", callers), func(b *testing.B) { interleave(b, callers, hit) })
		b.Run(fmt.Sprint("miss/", callers), func(b *testing.B) { interleave(b, callers, miss) })
	}
}

// interleave reports the median ratio of the second work's time to the first's.
func interleave(b *testing.B, callers int, works [2]func() error) {
	var ratios []float64
	for b.Loop() {
		var took [2]float64
		for i, work := range works {
			var running sync.WaitGroup
			began := time.Now()
			for range callers {
				running.Go(func() {
					for range 20 {
						if err := work(); err != nil {
							b.Error(err)
						}
					}
				})
			}
			running.Wait()
			took[i] = time.Since(began).Seconds()
		}
		ratios = append(ratios, took[1]/took[0])
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "x-rueidis")
	b.ReportMetric(0, "ns/op")
}
