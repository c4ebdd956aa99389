package httpcache

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"
)

const eventStream = "text/event-stream"

// patience is how long a response is collected before it is streamed instead.
// MaxBodyBytes ends any.
type patience byte

const (
	streamNow patience = iota
	waitUnlessTrickling
	waitToTheEnd
)

// trickling is how long after its first flush a response is taken for a stream. A
// flush alone says little: httputil.ReverseProxy flushes every chunked body.
const trickling = time.Second

var errAbandoned = errors.New("httpcache: nobody waits for this response any more")

// A call is one run of the handler for a load, and its ResponseWriter. It collects
// the response until that is complete or proves to be a stream. The load is then
// over. A stream waits for the request that offered the load to take it or leave.
type call struct {
	limit  int
	judge  func(status int, header http.Header) (terms, patience)
	cancel context.CancelFunc
	header http.Header // the handler's own

	// The mutex is against the timer. Once settled is closed, these no longer change,
	// but that deliver takes the body.
	mu        sync.Mutex
	status    int
	sent      http.Header // as it was at WriteHeader
	terms     terms
	patience  patience
	body      []byte
	flushed   bool
	timer     *time.Timer
	streaming bool
	ended     bool
	settled   chan struct{}

	// Under the mutex throughout.
	deadline *time.Time               // for writes, if the handler has set one
	live     *http.ResponseController // of the client, while it is being streamed to

	decide  sync.Once
	decided chan struct{}
	client  http.ResponseWriter // nil if the stream was abandoned

	done   chan struct{} // the handler has returned
	broken int           // the status to report if it did not finish its response
}

// call returns when the response is complete or is a stream.
func (h *handler) call(r *http.Request, judge func(int, http.Header) (terms, patience)) (*call, error) {
	// A stream outlives the load's context.
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	if ctx.Value(http.ServerContextKey) == nil {
		// Outside a server, httputil.ReverseProxy passes over a cut body in silence.
		ctx = context.WithValue(ctx, http.ServerContextKey, new(http.Server))
	}
	c := &call{
		limit: h.options.MaxBodyBytes, judge: judge, cancel: cancel, header: http.Header{},
		settled: make(chan struct{}), decided: make(chan struct{}), done: make(chan struct{}),
	}
	path := r.URL.Path
	go func() {
		broken := http.StatusInternalServerError
		defer func() {
			if p := recover(); p == http.ErrAbortHandler {
				broken = http.StatusBadGateway
			} else if p != nil {
				h.options.Logger.Error("httpcache: the handler panicked", "path", path, "panic", p, "stack", string(debug.Stack()))
			}
			c.end(broken)
		}()
		h.next.ServeHTTP(c, r.WithContext(ctx))
		c.WriteHeader(http.StatusOK)
		broken = 0
	}()
	select {
	case <-c.settled:
		return c, nil
	case <-r.Context().Done():
		c.abandon()
		return nil, r.Context().Err()
	}
}

func (c *call) end(broken int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range c.header {
		if strings.HasPrefix(name, http.TrailerPrefix) && !c.streaming && broken == 0 && hasBody(c.status) {
			c.flushed = true // only a chunked body can have trailers
			c.stream("stream")
		}
	}
	c.broken, c.ended = broken, true
	if c.timer != nil {
		c.timer.Stop()
	}
	if !c.streaming {
		if length, ok := contentLength(c.sent); ok && length != int64(len(c.body)) && hasBody(c.status) {
			c.broken = cmp.Or(broken, http.StatusBadGateway)
		}
		if cap(c.body) > len(c.body)+len(c.body)/8 { // memory is counted by length
			c.body = bytes.Clone(c.body)
		}
		close(c.settled)
	}
	c.cancel()
	close(c.done)
}

func contentLength(header http.Header) (int64, bool) {
	length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
	return length, err == nil
}

// stream is called with the mutex held.
func (c *call) stream(why string) {
	if !c.streaming && !c.ended {
		c.streaming, c.terms.refusal = true, cmp.Or(c.terms.refusal, why)
		close(c.settled)
	}
}

func (c *call) Header() http.Header { return c.header }

func (c *call) WriteHeader(status int) {
	if c.status != 0 || status >= 100 && status < 200 {
		return
	}
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %d", status)) // as net/http does
	}
	// A handler can write "set-cookie" into the map, and it must not be overlooked.
	sent := make(http.Header, len(c.header))
	for name, values := range c.header {
		if !strings.HasPrefix(name, http.TrailerPrefix) {
			name = http.CanonicalHeaderKey(name)
			sent[name] = append(sent[name], values...)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status, c.sent = status, sent
	c.terms, c.patience = c.judge(status, sent)
	switch length, _ := contentLength(sent); {
	case !hasBody(status) && c.patience != streamNow:
	case length > int64(c.limit):
		c.stream("too-large")
	case sent.Get("Transfer-Encoding") == "identity":
		c.stream("unframed") // it ends with its connection, so a cut would not show
	case c.patience == streamNow, len(sent["Trailer"]) > 0, strings.HasPrefix(strings.ToLower(sent.Get("Content-Type")), eventStream):
		c.stream("stream")
	}
}

func (c *call) Write(p []byte) (int, error) {
	if c.WriteHeader(http.StatusOK); !hasBody(c.status) {
		return 0, http.ErrBodyNotAllowed
	}
	c.mu.Lock()
	if len(c.body)+len(p) > c.limit {
		c.stream("too-large")
	}
	if !c.streaming {
		defer c.mu.Unlock()
		c.body = append(c.body, p...)
		return len(p), nil
	}
	c.mu.Unlock()
	if <-c.decided; c.client == nil {
		return 0, errAbandoned
	}
	return c.client.Write(p)
}

func (c *call) Flush() { _ = c.FlushError() }

// FlushError is for http.ResponseController.
func (c *call) FlushError() error {
	c.WriteHeader(http.StatusOK)
	c.mu.Lock()
	if !c.streaming {
		defer c.mu.Unlock()
		if !c.flushed && c.patience == waitUnlessTrickling {
			c.timer = time.AfterFunc(trickling, func() {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.stream("stream")
			})
		}
		c.flushed = true
		return nil
	}
	c.mu.Unlock()
	if <-c.decided; c.client == nil {
		return errAbandoned
	}
	return http.NewResponseController(c.client).Flush()
}
