// Package ctxtime waits in a way that a context can cut short.
package ctxtime

import (
	"context"
	"time"
)

// Sleep waits for d, and returns false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
