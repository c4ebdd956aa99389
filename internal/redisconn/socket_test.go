package redisconn

import (
	"context"
	"strings"
	"testing"
	"time"
)

func TestWhenASocketGivesUp(t *testing.T) {
	const tick, never = 10 * time.Millisecond, time.Minute
	large := Keyed("SET", "k", strings.Repeat("x", 64<<20)).Allowance()
	for what, c := range map[string]struct {
		calls       int64
		extra       time.Duration
		eachTick    func(*socket)
		least, most time.Duration
	}{
		"idle":            {0, 0, func(*socket) {}, never, never},
		"silent":          {1, 0, func(*socket) {}, DefaultTimeout, DefaultTimeout + 2*tick},
		"a large command": {1, large, func(*socket) {}, 6 * time.Second, 8 * time.Second},
		"a long reply":    {1, 0, func(s *socket) { s.received.Add(progressBytes) }, never, never},
		"a trickle":       {1, 0, func(s *socket) { s.received.Add(1) }, DefaultTimeout, DefaultTimeout + 2*tick},
		"keeping up":      {10, 0, func(s *socket) { s.answers.Add(1) }, never, never},
		"far behind":      {1000, 0, func(s *socket) { s.answers.Add(1) }, 2 * time.Second, 2*time.Second + 2*tick},
	} {
		s := &socket{extras: map[*time.Duration]struct{}{}}
		s.broken, s.fail = context.WithCancelCause(t.Context())
		s.calls.Store(c.calls)
		s.extend(c.extra)
		var lasted time.Duration
		for alive := s.watch(DefaultTimeout); lasted < never && alive(tick); lasted += tick {
			c.eachTick(s)
		}
		if lasted < c.least || lasted > c.most {
			t.Errorf("%s: it lasted %v, want %v to %v", what, lasted, c.least, c.most)
		}
	}
}
