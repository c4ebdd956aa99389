package httpcache_test

import (
	"net/http"
	"testing"

	"github.com/corralcache/corral/httpcache"
)

type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

func warmHit(t testing.TB) func() {
	cache, err := httpcache.New(httpcache.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cache.Close() })
	handler := cache.Handler(counting("Cache-Control: max-age=3600", "Content-Type: application/json"))
	w, r := discard{}, request("/users/7?full=1", "Accept: */*", "User-Agent: test", "Connection: keep-alive")
	handler.ServeHTTP(w, r)
	return func() {
		clear(w)
		handler.ServeHTTP(w, r)
	}
}

func TestAllocationsOfAHit(t *testing.T) {
	if got := testing.AllocsPerRun(200, warmHit(t)); got > 6 {
		t.Errorf("a hit makes %v allocations, want at most 6", got)
	}
}

func BenchmarkHit(b *testing.B) {
	hit := warmHit(b)
	b.ReportAllocs()
	for b.Loop() {
		hit()
	}
}
