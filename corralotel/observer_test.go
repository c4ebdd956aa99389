package corralotel_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/corralotel"
	"github.com/corralcache/corral/internal/metrics/metricstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is an Observer on the real SDK.
type rig struct {
	*corralotel.Observer
	reader *sdkmetric.ManualReader
	spans  *tracetest.SpanRecorder
	tracer trace.Tracer
}

func newRig(t testing.TB) rig {
	reader, spans := sdkmetric.NewManualReader(), tracetest.NewSpanRecorder()
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	observer, err := corralotel.New(corralotel.Options{
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
		TracerProvider: traces,
	})
	metricstest.Must(t, err)
	return rig{observer, reader, spans, traces.Tracer("test")}
}

// collect returns a line for each series.
func (r rig) collect(t *testing.T) string {
	var collected metricdata.ResourceMetrics
	metricstest.Must(t, r.reader.Collect(t.Context(), &collected))
	var lines []string
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(kind string, attributes attribute.Set, value any) {
				lines = append(lines, fmt.Sprintf("%s{%s} %v %s %q\n", m.Name, attributes.Encoded(attribute.DefaultEncoder()), value, kind, m.Unit))
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(map[bool]string{true: "counter", false: "updowncounter"}[data.IsMonotonic], p.Attributes, p.Value)
				}
			case metricdata.Gauge[int64]:
				for _, p := range data.DataPoints {
					add("gauge", p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(fmt.Sprint("histogram", p.Bounds), p.Attributes, p.Sum)
				}
			default:
				t.Errorf("%s is a %T", m.Name, data)
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func TestGolden(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		metricstest.Must(t, r.Watch(metricstest.Distinct()))
		metricstest.OneOfEach(r)
		metricstest.Golden(t, "testdata/metrics.txt", r.collect(t))
	})
}

func TestWatchUnwatchAndClose(t *testing.T) {
	r := newRig(t)
	metricstest.Must(t, r.Watch(metricstest.Fixed{Name: "users"}))
	metricstest.Must(t, r.Watch(metricstest.Fixed{Name: "orders"}))
	if r.Watch(metricstest.Fixed{Name: "users"}) == nil {
		t.Error("a second cache of one name was accepted")
	}
	r.Unwatch("users")
	if got := r.collect(t); strings.Contains(got, "users") || !strings.Contains(got, "orders") {
		t.Errorf("after Unwatch:\n%s", got)
	}
	metricstest.Must(t, r.Close())
	metricstest.Must(t, r.Close())
	if got := r.collect(t); got != "" {
		t.Errorf("after Close:\n%s", got)
	}
}

func TestWorksWithoutAnSDK(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		observer, err := corralotel.New(corralotel.Options{})
		metricstest.Must(t, err)
		_, err = metricstest.NewCache(t, observer, corral.Options[string]{}).Get(t.Context(), "k", metricstest.Slow)
		metricstest.Must(t, err)
		metricstest.Must(t, observer.Close())
	})
}

func TestHitAllocatesNothing(t *testing.T) { metricstest.HitAllocatesNothing(t, newRig(t)) }

func BenchmarkHit(b *testing.B) { metricstest.BenchmarkHit(b, newRig(b)) }
