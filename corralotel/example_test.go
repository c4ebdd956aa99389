package corralotel_test

import (
	"context"
	"fmt"
	"log"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/corralotel"
)

func Example() {
	spans := tracetest.NewSpanRecorder()
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	telemetry, err := corralotel.New(corralotel.Options{TracerProvider: traces})
	if err != nil {
		log.Fatal(err)
	}
	defer telemetry.Close()

	users, err := corral.New(corral.Options[string]{
		Name:      "users",
		TTL:       5 * time.Minute,
		Observers: []corral.Observer{telemetry}, // the spans and histograms
	})
	if err != nil {
		log.Fatal(err)
	}
	defer users.Close()
	if err := telemetry.Watch(users); err != nil { // the counters and gauges
		log.Fatal(err)
	}

	for range 3 {
		_, _ = users.Get(context.Background(), "42", func(context.Context, string) (string, error) { return "Ada", nil })
	}
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output: corral.load
}
