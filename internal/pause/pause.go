// Package pause is the sleep that ends with a context.
package pause

import (
	"context"
	"time"
)

// For waits for d, and returns the cause if ctx has ended.
func For(ctx context.Context, d time.Duration) error { return OrWake(ctx, d, nil) }

// OrWake is For that also ends when wake delivers.
func OrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-wake:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
