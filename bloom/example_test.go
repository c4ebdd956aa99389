package bloom_test

import (
	"context"
	"fmt"
	"iter"
	"log"
	"time"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/bloom"
	"github.com/corralcache/corral/memstore"
)

func Example() {
	ctx := context.Background()
	store := memstore.New() // or redisstore.Open
	defer store.Close()

	table := map[string]string{"1": "Ada", "2": "Grace"}
	userIDs := func(context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			for id := range table {
				if !yield(id, nil) {
					return
				}
			}
		}
	}
	findUser := func(_ context.Context, id string) (string, error) {
		fmt.Println("query for", id)
		if name, ok := table[id]; ok {
			return name, nil
		}
		return "", corral.ErrNotFound
	}

	filter, err := bloom.New(bloom.Options{Name: "users", Capacity: 1_000_000, Store: store, Keys: userIDs})
	check(err)
	defer filter.Close()

	users, err := corral.New(corral.Options[string]{Name: "users", TTL: time.Minute, Store: store, Filter: filter})
	check(err)
	defer users.Close()

	check(filter.Wait(ctx)) // a service need not
	fmt.Println(users.Get(ctx, "1", findUser))
	_, err = users.Get(ctx, "made-up", findUser)
	fmt.Println(err)

	table["3"] = "Edsger" // an insert that the cache knows nothing of
	if err := filter.Add(ctx, "3"); err != nil {
		log.Print(err) // nothing to repeat: the filter lets the key through
	}
	fmt.Println(users.Get(ctx, "3", findUser))

	// Output:
	// query for 1
	// Ada <nil>
	// corral: not found
	// query for 3
	// Edsger <nil>
}

func ExampleFilter_Stats() {
	ctx := context.Background()
	filter, err := bloom.New(bloom.Options{Name: "orders", Capacity: 10_000, Keys: func(context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			for id := 0; id < 20_000 && yield(fmt.Sprint(id), nil); id++ {
			}
		}
	}})
	check(err)
	defer filter.Close()
	check(filter.Wait(ctx))

	stats, err := filter.Stats(ctx)
	check(err)
	if stats.FalsePositiveRate > 0.02 {
		fmt.Printf("about %d thousand keys: raise Capacity\n", (stats.Keys+500)/1000)
	}
	// Output: about 20 thousand keys: raise Capacity
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
