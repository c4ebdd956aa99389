package corralotel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/internal/metrics"
)

type duration struct {
	histogram metric.Float64Histogram
	labels    []string
}

func (o *Observer) instrument(meter metric.Meter) (err error) {
	for _, d := range metrics.Durations() {
		histogram, err := meter.Float64Histogram(d.Name,
			metric.WithUnit(d.Unit), metric.WithDescription(d.Help), metric.WithExplicitBucketBoundaries(d.Buckets...))
		if err != nil {
			return err
		}
		o.durations = append(o.durations, duration{histogram, d.Labels})
	}

	var instruments []metric.Observable // in the order of metrics.Of
	for _, m := range metrics.Of(corral.Stats{}) {
		instrument, err := observable(meter, m)
		if err != nil {
			return err
		}
		instruments = append(instruments, instrument)
	}
	o.registration, err = meter.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		for _, stats := range o.watched.Stats() {
			for i, m := range metrics.Of(stats) {
				for _, s := range m.Series {
					to.ObserveInt64(instruments[i].(metric.Int64Observable), s.Value, attributes(stats.Name, m.Labels, s.Labels))
				}
			}
		}
		return nil
	}, instruments...)
	return err
}

func observable(meter metric.Meter, m metrics.Metric) (metric.Int64Observable, error) {
	unit, help := metric.WithUnit(m.Unit), metric.WithDescription(m.Help)
	switch m.Kind {
	case metrics.Counter:
		return meter.Int64ObservableCounter(m.Name, unit, help)
	case metrics.Level:
		return meter.Int64ObservableUpDownCounter(m.Name, unit, help)
	default:
		return meter.Int64ObservableGauge(m.Name, unit, help)
	}
}

// record is given the context of the operation's span, which makes it an exemplar.
func (o *Observer) record(ctx context.Context, op corral.Operation, err error, took time.Duration) {
	if i, values, ok := metrics.Classify(op, err); ok {
		d := o.durations[i]
		d.histogram.Record(ctx, took.Seconds(), attributes(op.Cache, d.labels, values[1:]))
	}
}

func attributes(cache string, labels, values []string) metric.MeasurementOption {
	all := append(make([]attribute.KeyValue, 0, 1+len(labels)), attribute.String(metrics.CacheLabel, cache))
	for i, label := range labels {
		all = append(all, attribute.String(label, values[i]))
	}
	return metric.WithAttributeSet(attribute.NewSet(all...))
}
