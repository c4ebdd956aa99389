package redisstore

import (
	"context"
	"runtime"
	"strconv"
	"strings"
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
	works := []struct {
		name string
		once func() error
	}{
		{"hit/rueidis", func() error { return bare.Do(ctx, bare.B().Get().Key("corral:users:hit").Build()).Error() }},
		{"hit/corral", func() error { return readOne(ctx, d, "hit") }},
		{"miss/rueidis", func() error {
			key := "corral:users:" + strconv.FormatUint(serial.Add(1), 10)
			bare.Do(ctx, bare.B().Get().Key(key).Build())
			return bare.Do(ctx, bare.B().Set().Key(key).Value(value).Px(time.Minute).Build()).Error()
		}},
		{"miss/corral", func() error {
			token := serial.Add(1)
			key := strconv.FormatUint(token, 10)
			_ = readOne(ctx, d, key)
			d.Acquire(ctx, "users", []store.Claim{{Key: key, Token: token}})
			return d.Commit(ctx, "users", []store.Outcome{{Key: key, Token: token, Action: store.Fill, Body: body, Keep: time.Minute}})[0].Err
		}},
	}
	for _, work := range works {
		b.Run("1/"+work.name, func(b *testing.B) {
			for b.Loop() {
				if err := work.once(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	for _, work := range works {
		b.Run("64/"+work.name, func(b *testing.B) {
			b.SetParallelism(max(64/runtime.GOMAXPROCS(0), 1))
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if err := work.once(); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}
