package proxy

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

// stallListener's connections fail a write that makes no progress for a while.
type stallListener struct {
	net.Listener
	limit time.Duration
}

func (l stallListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &stallConn{conn, l.limit}, nil
}

type stallConn struct {
	net.Conn
	limit time.Duration
}

func (c *stallConn) Write(p []byte) (written int, err error) {
	for {
		_ = c.SetWriteDeadline(time.Now().Add(c.limit)) // if this fails, so does the write
		n, err := c.Conn.Write(p[written:])
		if written += n; n == 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
	}
}

// CloseWrite lets net/http and upgraded connections close one direction.
func (c *stallConn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

// limitStalls fails a request's body that makes no progress for a while.
func (p *Proxy) limitStalls(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			body := &stallBody{ReadCloser: r.Body, controller: http.NewResponseController(w), limit: p.stall}
			body.extend() // the server itself reads what the handler leaves
			r = r.WithContext(r.Context())
			r.Body = body
		}
		next.ServeHTTP(w, r)
	})
}

type stallBody struct {
	io.ReadCloser
	controller *http.ResponseController
	limit      time.Duration
	// After its end the body is left alone. The server has lifted the deadline and is
	// watching the connection, so a new one would end the request.
	end error
}

func (b *stallBody) extend() { _ = b.controller.SetReadDeadline(time.Now().Add(b.limit)) }

func (b *stallBody) Read(p []byte) (n int, _ error) {
	if b.end == nil {
		b.extend()
		n, b.end = b.ReadCloser.Read(p)
	}
	return n, b.end
}
