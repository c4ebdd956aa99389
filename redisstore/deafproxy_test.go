package redisstore

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A deafProxy can silence subscriptions while commands go on, as a firewall does
// when it forgets one connection.
type deafProxy struct {
	addr  string
	round atomic.Int32 // subscriptions of an earlier round hear nothing
}

func (p *deafProxy) deafen() { p.round.Add(1) }

func startDeafProxy(t *testing.T, upstream string) *deafProxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &deafProxy{addr: listener.Addr().String()}
	var relays sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", upstream)
			if err != nil {
				t.Error(err)
				return
			}
			relays.Go(func() {
				_, _ = io.Copy(server, client)
				_ = server.Close()
			})
			relays.Go(func() {
				_, _ = io.Copy(&deafWriter{proxy: p, to: client, round: p.round.Load()}, server)
				_ = client.Close()
			})
		}
	})
	return p
}

type deafWriter struct {
	proxy      *deafProxy
	to         io.Writer
	round      int32
	subscribed bool
}

func (w *deafWriter) Write(b []byte) (int, error) {
	w.subscribed = w.subscribed || bytes.Contains(b, []byte("ssubscribe"))
	if w.subscribed && w.round != w.proxy.round.Load() {
		return len(b), nil
	}
	return w.to.Write(b)
}
