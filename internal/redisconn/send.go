package redisconn

import (
	"context"
	"time"

	"github.com/redis/rueidis"
)

// build sends a script in full the first time, which spares a NOSCRIPT round trip.
func (c *conn) build(cmd Command) rueidis.Completed {
	b := c.client.B()
	if cmd.Script == nil {
		return b.Arbitrary(cmd.Args...).Build()
	}
	if _, sent := c.scripts.LoadOrStore(cmd.Script, nil); sent && !cmd.inFull {
		return b.Arbitrary("EVALSHA", cmd.Script.sha).Args(cmd.Args...).Build()
	}
	return b.Arbitrary("EVAL", cmd.Script.source).Args(cmd.Args...).Build()
}

// A call that waits for a place in the client's command ring does not heed its
// context, so the ring is kept from filling. Half of it is for calls that find the
// connection quiet, and the others take turns at most of the rest.
const (
	quietCalls   = 1 << (rueidis.DefaultRingScale - 1)
	crowdedCalls = quietCalls - 8
)

// enter counts a call, and reports whether the connection is quiet.
func (c *conn) enter() bool { return c.calls.Add(1)+c.abandoned.Load() <= quietCalls }

func (c *conn) do(ctx context.Context, cmd Command) rueidis.RedisResult {
	if cmd.Allowance() > negligible {
		return c.doMany(ctx, []Command{cmd})[0]
	}
	if !c.enter() {
		return c.sendInTurn(ctx, []rueidis.Completed{c.build(cmd)})[0]
	}
	result := c.client.Do(ctx, c.build(cmd))
	c.finish(result)
	return result
}

func (c *conn) send(ctx context.Context, built []rueidis.Completed) []rueidis.RedisResult {
	if !c.enter() {
		return c.sendInTurn(ctx, built)
	}
	results := c.client.DoMulti(ctx, built...)
	c.finish(results[len(results)-1])
	return results
}

// sendInTurn keeps its turn until the answer, even if the caller leaves. The end of
// the connection answers every call.
func (c *conn) sendInTurn(ctx context.Context, built []rueidis.Completed) []rueidis.RedisResult {
	select {
	case c.turns <- struct{}{}:
	case <-ctx.Done():
		c.calls.Add(-1)
		return failAll(len(built), ctx.Err())
	}
	answered := make(chan []rueidis.RedisResult, 1)
	go func() {
		results := c.client.DoMulti(context.Background(), built...)
		c.finish(results[len(results)-1])
		<-c.turns
		answered <- results
	}()
	select {
	case results := <-answered:
		return results
	case <-ctx.Done():
		return failAll(len(built), ctx.Err())
	}
}

// doMany answers each command; an ASKING before one is not among the answers.
func (c *conn) doMany(ctx context.Context, cmds []Command) []rueidis.RedisResult {
	var extra time.Duration
	built := make([]rueidis.Completed, 0, len(cmds))
	for _, cmd := range cmds {
		if cmd.asking {
			built = append(built, c.client.B().Asking().Build())
		}
		built = append(built, c.build(cmd))
		extra += cmd.Allowance()
	}
	if extra > negligible {
		defer c.extend(extra)()
	}
	results := c.send(ctx, built)
	from := 0
	for i, cmd := range cmds {
		if cmd.asking {
			from++
		}
		results[i] = results[from]
		from++
	}
	return results[:len(cmds)]
}

func (c *conn) finish(last rueidis.RedisResult) {
	if last.NonRedisError() == nil {
		c.answers.Add(1)
		c.abandoned.Store(0)
	} else {
		c.abandoned.Add(1)
	}
	c.calls.Add(-1)
}
