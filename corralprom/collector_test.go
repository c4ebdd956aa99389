package corralprom_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/goleak"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/corralprom"
	"github.com/corralcache/corral/internal/metrics/metricstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	metricstest.Must(t, err)
	return string(text)
}

func scrape(t *testing.T, c *corralprom.Collector) string {
	registry, page := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
	metricstest.Must(t, registry.Register(c))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest("GET", "/", nil))
	if page.Code != 200 {
		t.Fatal(page.Body)
	}
	return page.Body.String()
}

func everyMetric(t *testing.T) string {
	c := corralprom.New()
	metricstest.Must(t, c.Watch(metricstest.Distinct()))
	synctest.Test(t, func(*testing.T) { metricstest.OneOfEach(c) })
	return scrape(t, c)
}

func TestGolden(t *testing.T) { metricstest.Golden(t, "testdata/metrics.txt", everyMetric(t)) }

func TestStampedeIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := corralprom.New()
		cache := metricstest.NewCache(t, c, corral.Options[string]{})
		expect := func(lines ...string) {
			t.Helper()
			page := scrape(t, c)
			for _, line := range lines {
				if !strings.Contains(page, "\n"+line+"\n") {
					t.Errorf("the page lacks %s:\n%s", line, page)
				}
			}
			if strings.Contains(page, "secret") {
				t.Error("the page has a key")
			}
		}

		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { _, _ = cache.Get(t.Context(), "secret", metricstest.Slow) })
		}
		synctest.Wait()
		expect(`corral_waiting_callers{cache="users"} 10`, `corral_active_loads{cache="users"} 1`)
		callers.Wait()
		_, _ = cache.Get(t.Context(), "secret", metricstest.Slow)
		_, _ = cache.Get(t.Context(), "secret 2", func(_ context.Context, key string) (string, error) { return "", errors.New(key) })
		expect(
			`corral_waiting_callers{cache="users"} 0`,
			`corral_hits_total{cache="users",level="memory"} 1`,
			`corral_misses_total{cache="users"} 11`,
			`corral_coalesced_reads_total{cache="users"} 9`,
			`corral_loads_total{cache="users",outcome="ok"} 1`,
			`corral_loads_total{cache="users",outcome="error"} 1`,
			`corral_load_duration_seconds_sum{cache="users",kind="load",outcome="ok"} 1`,
			`corral_load_duration_seconds_count{cache="users",kind="load",outcome="error"} 1`,
			`corral_wait_duration_seconds_sum{cache="users"} 10`,
			`corral_store_call_duration_seconds_count{cache="users",call="acquire",outcome="ok"} 2`,
		)
	})
}

func TestWatchAndUnwatch(t *testing.T) {
	c := corralprom.New()
	metricstest.Must(t, c.Watch(metricstest.Fixed{Name: "users"}))
	metricstest.Must(t, c.Watch(metricstest.Fixed{Name: "orders"}))
	metricstest.OneOfEach(c)
	if err := c.Watch(metricstest.Fixed{Name: "users"}); err == nil || !strings.Contains(err.Error(), `"users"`) {
		t.Errorf("a second cache of one name: %v", err)
	}
	if c.Watch(nil) == nil || c.Watch((*corral.Cache[int])(nil)) == nil {
		t.Error("a nil cache was accepted")
	}
	c.Unwatch("users")
	if page := scrape(t, c); strings.Contains(page, "users") || !strings.Contains(page, "orders") {
		t.Errorf("after Unwatch:\n%s", page)
	}
	metricstest.Must(t, c.Watch(metricstest.Fixed{Name: "users"}))
}

func TestHitAllocatesNothing(t *testing.T) { metricstest.HitAllocatesNothing(t, corralprom.New()) }

func BenchmarkHit(b *testing.B) { metricstest.BenchmarkHit(b, corralprom.New()) }
