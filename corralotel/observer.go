// Package corralotel gives corral caches OpenTelemetry metrics and spans.
//
// An [Observer] is told of a cache twice: among its Options.Observers, for the spans
// and histograms, and by [Observer.Watch], for the counters and gauges. No attribute
// holds a key. A hit of memory runs no code of this package.
package corralotel

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/internal/metrics"
)

const scope = "github.com/corralcache/corral/corralotel"

// Options configure an Observer. To go without metrics or without spans, give the
// provider of OpenTelemetry's noop package.
type Options struct {
	// MeterProvider gets the metrics. The default is the global one.
	MeterProvider metric.MeterProvider
	// TracerProvider gets the spans. The default is the global one.
	TracerProvider trace.TracerProvider
}

// Observer is a [corral.Observer] for any number of caches. It is safe for concurrent use.
type Observer struct {
	tracer       trace.Tracer
	watched      metrics.Watched
	durations    []duration // in the order of metrics.Durations
	registration metric.Registration
}

// New returns an Observer.
func New(options Options) (*Observer, error) {
	if options.MeterProvider == nil {
		options.MeterProvider = otel.GetMeterProvider()
	}
	if options.TracerProvider == nil {
		options.TracerProvider = otel.GetTracerProvider()
	}
	o := &Observer{tracer: options.TracerProvider.Tracer(scope)}
	if err := o.instrument(options.MeterProvider.Meter(scope)); err != nil {
		return nil, fmt.Errorf("corralotel: Options.MeterProvider refused an instrument: %w", err)
	}
	return o, nil
}

// Watch reads the cache's Stats at each collection. It refuses a second cache of the same name.
func (o *Observer) Watch(cache interface{ Stats() corral.Stats }) error {
	if err := o.watched.Add(cache); err != nil {
		return fmt.Errorf("corralotel: %w", err)
	}
	return nil
}

// Unwatch stops reading the cache of that name. Call it after closing a cache that
// the process outlives.
func (o *Observer) Unwatch(name string) { o.watched.Remove(name) }

// Close stops reading every cache, and lets the MeterProvider forget the Observer.
// Shut the provider down first if its last export should have the counters.
func (o *Observer) Close() error { return o.registration.Unregister() }

// Begin implements [corral.Observer].
func (o *Observer) Begin(ctx context.Context, op corral.Operation) (context.Context, func(error)) {
	began := time.Now()
	ctx, span := o.startSpan(ctx, op)
	return ctx, func(err error) {
		o.record(ctx, op, err, time.Since(began))
		endSpan(span, err)
	}
}
