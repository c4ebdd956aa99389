package metrics

import (
	"context"
	"errors"

	"github.com/corralcache/corral"
)

// A Duration is a histogram of the time that operations take.
type Duration struct {
	Metric
	Buckets []float64
}

// The indexes of Durations.
const (
	load = iota
	wait
	storeCall
)

// Durations lists the histograms.
func Durations() []Duration {
	origin := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}
	store := []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 5}
	duration := func(name, help string, buckets []float64, labels ...string) Duration {
		return Duration{Metric{Name: name, Kind: Histogram, Unit: "s", Help: help, Labels: labels}, buckets}
	}
	return []Duration{
		load:      duration("corral.load.duration", "Calls of the origin, for one key or a batch.", origin, "kind", "outcome"),
		wait:      duration("corral.wait.duration", "Callers' waits for a load, on this node or another.", origin),
		storeCall: duration("corral.store.call.duration", "Calls of the store.", store, "call", "outcome"),
	}
}

// Classify returns the index among Durations of an operation that has ended, and the
// values of its labels, CacheLabel first. It reports false for a kind that has none.
func Classify(op corral.Operation, err error) (index int, labels []string, ok bool) {
	switch op.Kind {
	case corral.OperationLoad, corral.OperationRefresh:
		return load, []string{op.Cache, string(op.Kind), Outcome(err)}, true
	case corral.OperationWait:
		return wait, []string{op.Cache}, true
	case corral.OperationStore:
		return storeCall, []string{op.Cache, op.Call, Outcome(err)}, true
	}
	return 0, nil, false
}

// The outcomes of an operation.
const (
	OK       = "ok"
	Error    = "error"
	Canceled = "canceled" // by the caller or by Close, so neither origin nor store is to blame
)

// Outcome says how an operation ended.
func Outcome(err error) string {
	switch {
	// These come first, because a timeout of the origin or the store wraps a context's error.
	case errors.Is(err, corral.ErrLoadFailed), errors.Is(err, corral.ErrStoreUnavailable):
		return Error
	case err == nil, errors.Is(err, corral.ErrNotFound):
		return OK
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded), errors.Is(err, corral.ErrClosed):
		return Canceled
	}
	return Error
}
