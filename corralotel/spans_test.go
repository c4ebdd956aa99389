package corralotel_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/internal/metrics/metricstest"
)

func (r rig) span(t *testing.T, name string) sdktrace.ReadOnlySpan {
	t.Helper()
	spans := r.spans.Ended()
	i := slices.IndexFunc(spans, func(s sdktrace.ReadOnlySpan) bool { return s.Name() == name })
	if i < 0 {
		t.Fatalf("no span is named %s", name)
	}
	return spans[i]
}

func TestSpansOfAMiss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		cache := metricstest.NewCache(t, r, corral.Options[string]{})
		ctx, request := r.tracer.Start(t.Context(), "request")
		_, err := cache.Get(ctx, "secret", func(ctx context.Context, key string) (string, error) {
			_, query := r.tracer.Start(ctx, "query")
			defer query.End()
			return metricstest.Slow(ctx, key)
		})
		metricstest.Must(t, err)

		for _, name := range []string{"corral.store.read", "corral.store.acquire", "corral.load", "corral.store.commit", "corral.wait"} {
			span := r.span(t, name)
			if !span.Parent().Equal(request.SpanContext()) {
				t.Errorf("%s is not a child of the request", name)
			}
			if want := []attribute.KeyValue{attribute.String("corral.cache", "users"), attribute.Int("corral.keys", 1)}; !slices.Equal(span.Attributes(), want) {
				t.Errorf("%s has %v", name, span.Attributes())
			}
		}
		if !r.span(t, "query").Parent().Equal(r.span(t, "corral.load").SpanContext()) {
			t.Error("the loader's span is not a child of the load")
		}
		if got := r.collect(t); strings.Contains(got, "secret") || !strings.Contains(got, "corral.misses{cache=users} 1 ") {
			t.Errorf("the metrics are:\n%s", got)
		}

		r.spans.Reset()
		_, _ = cache.Get(ctx, "secret", metricstest.Slow)
		if started := r.spans.Started(); len(started) > 0 {
			t.Errorf("a hit started %s", started[0].Name())
		}
	})
}

func TestRefreshIsLinkedToItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		cache := metricstest.NewCache(t, r, corral.Options[string]{StaleWhileRevalidate: time.Hour, LocalTTL: 2 * time.Hour})
		metricstest.Must(t, cache.Set(t.Context(), "k", "old"))
		time.Sleep(61 * time.Minute)

		ctx, request := r.tracer.Start(t.Context(), "request")
		_, _ = cache.Get(ctx, "k", metricstest.Slow)
		request.End()
		time.Sleep(2 * time.Second)

		refresh := r.span(t, "corral.refresh")
		if refresh.Parent().IsValid() || refresh.SpanContext().TraceID() == request.SpanContext().TraceID() {
			t.Error("the refresh is in the request's trace")
		}
		if links := refresh.Links(); len(links) != 1 || !links[0].SpanContext.Equal(request.SpanContext()) {
			t.Errorf("its links are %v", links)
		}
	})
}

func TestOnlyLoadsBeginATrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		_, _ = metricstest.NewCache(t, r, corral.Options[string]{}).Get(t.Context(), "k", metricstest.Slow)
		if spans := r.spans.Ended(); len(spans) != 1 || spans[0].Name() != "corral.load" {
			t.Errorf("got %d spans, want the load's alone", len(spans))
		}
	})
}

func TestStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		cache := metricstest.NewCache(t, r, corral.Options[string]{})
		ctx, _ := r.tracer.Start(t.Context(), "request")
		status := func(failure error) sdktrace.Status {
			r.spans.Reset()
			_, _ = cache.Get(ctx, fmt.Sprint(failure), func(context.Context, string) (string, error) { return "", failure })
			return r.span(t, "corral.load").Status()
		}
		if s := status(errors.New("bad \xff")); s.Code != codes.Error || !strings.HasSuffix(s.Description, "bad \uFFFD") {
			t.Errorf("a failed load: %+v", s)
		}
		if s := status(corral.ErrNotFound); s.Code != codes.Unset {
			t.Errorf("not found: %+v", s)
		}

		r.spans.Reset()
		ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		_, _ = cache.Get(ctx, "k", metricstest.Slow)
		if wait := r.span(t, "corral.wait"); wait.Status().Code != codes.Unset || !slices.Contains(wait.Attributes(), attribute.Bool("corral.canceled", true)) {
			t.Errorf("a caller who left: %+v, %v", wait.Status(), wait.Attributes())
		}
		time.Sleep(time.Second) // for the loader
	})
}
