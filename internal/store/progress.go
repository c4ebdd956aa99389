package store

import "context"

type progressKey struct{}

// Progress is told after each step of a scan about how many keys the store has
// looked at so far, and how many of them were taken.
type Progress func(scanned, taken int)

// WithProgress returns a context under which scans report on the caller's goroutine.
func WithProgress(ctx context.Context, progress Progress) context.Context {
	return context.WithValue(ctx, progressKey{}, progress)
}

// ReportProgress is for a driver to call.
func ReportProgress(ctx context.Context, scanned, taken int) {
	if progress, _ := ctx.Value(progressKey{}).(Progress); progress != nil {
		progress(scanned, taken)
	}
}
