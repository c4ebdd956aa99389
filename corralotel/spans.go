package corralotel

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/internal/metrics"
)

func (o *Observer) startSpan(ctx context.Context, op corral.Operation) (context.Context, trace.Span) {
	cause := trace.SpanContextFromContext(ctx)
	callsOrigin := op.Kind == corral.OperationLoad || op.Kind == corral.OperationRefresh
	if !cause.IsValid() && !callsOrigin {
		return ctx, noop.Span{} // it would be a trace of one span, and there would be thousands
	}

	name := "corral." + string(op.Kind)
	options := []trace.SpanStartOption{
		trace.WithAttributes(attribute.String("corral.cache", op.Cache), attribute.Int("corral.keys", op.Keys)),
	}
	switch {
	case op.Kind == corral.OperationStore:
		name += "." + op.Call
		options = append(options, trace.WithSpanKind(trace.SpanKindClient))
	case op.Kind == corral.OperationRefresh && cause.IsValid():
		// The request did not wait for it, so as a child it would make that trace look slow.
		options = append(options, trace.WithNewRoot(), trace.WithLinks(trace.Link{SpanContext: cause}))
	}
	return o.tracer.Start(ctx, name, options...)
}

func endSpan(span trace.Span, err error) {
	if span.IsRecording() {
		switch metrics.Outcome(err) {
		case metrics.Error:
			// A loader may quote any bytes, and OTLP refuses a whole batch that is not UTF-8.
			span.SetStatus(codes.Error, strings.ToValidUTF8(err.Error(), "\uFFFD"))
		case metrics.Canceled:
			span.SetAttributes(attribute.Bool("corral.canceled", true))
		}
	}
	span.End()
}
