package memstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/memstore"
)

// Two nodes share one load, and see each other's writes.
func Example() {
	ctx := context.Background()
	store := memstore.New()
	var nodes [2]*corral.Cache[string]
	for i := range nodes {
		node := store.Node()
		defer node.Close()
		cache, err := corral.New(corral.Options[string]{Name: "plans", TTL: time.Hour, Store: node})
		if err != nil {
			log.Fatal(err)
		}
		defer cache.Close()
		nodes[i] = cache
	}
	load := func(_ context.Context, key string) (string, error) {
		fmt.Println("loading", key)
		return "free", nil
	}

	fmt.Println(nodes[0].Get(ctx, "acme", load))
	fmt.Println(nodes[1].Get(ctx, "acme", load))
	if err := nodes[0].Set(ctx, "acme", "paid"); err != nil {
		log.Fatal(err)
	}
	if err := nodes[0].Sync(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(nodes[1].Get(ctx, "acme", load))
	// Output:
	// loading acme
	// free <nil>
	// free <nil>
	// paid <nil>
}
