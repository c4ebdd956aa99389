package corralprom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/corralprom"
)

func Example() {
	registry, mux := prometheus.NewRegistry(), http.NewServeMux()

	metrics := corralprom.New()
	registry.MustRegister(metrics)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	users, err := corral.New(corral.Options[string]{
		Name:      "users",
		TTL:       5 * time.Minute,
		Observers: []corral.Observer{metrics}, // the histograms
	})
	if err != nil {
		log.Fatal(err)
	}
	defer users.Close()
	if err := metrics.Watch(users); err != nil { // the counters and gauges
		log.Fatal(err)
	}

	for range 3 {
		_, _ = users.Get(context.Background(), "42", func(context.Context, string) (string, error) { return "Ada", nil })
	}

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequest("GET", "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "corral_hits_total") || strings.HasPrefix(line, "corral_load_duration_seconds_count") {
			fmt.Print(line)
		}
	}
	// Output:
	// corral_hits_total{cache="users",level="memory"} 2
	// corral_hits_total{cache="users",level="store"} 0
	// corral_load_duration_seconds_count{cache="users",kind="load",outcome="ok"} 1
}
