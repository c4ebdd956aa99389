package main

// This file stands in for the providers. A real service would not have it.

import (
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"
)

// standIn is a made-up provider. It knows every VIN that does not begin with 0.
type standIn struct {
	name        string
	delay       time.Duration
	failureRate float64

	down  atomic.Bool
	calls atomic.Int64 // its bill
}

func newStandIns(failureRate float64) []*standIn {
	return []*standIn{
		{name: "alpha", delay: 200 * time.Millisecond, failureRate: failureRate},
		{name: "beta", delay: 400 * time.Millisecond, failureRate: failureRate},
		{name: "gamma", delay: 700 * time.Millisecond, failureRate: failureRate},
	}
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.calls.Add(1)
	time.Sleep(s.delay)
	switch vin := r.FormValue("vin"); {
	case s.down.Load() || rand.Float64() < s.failureRate:
		w.WriteHeader(http.StatusServiceUnavailable)
	case strings.HasPrefix(vin, "0"):
		w.WriteHeader(http.StatusNotFound)
	default:
		dollars := 4000 + crc32.ChecksumIEEE([]byte(vin))%30_000 + crc32.ChecksumIEEE([]byte(s.name+vin))%1500
		reply(w, http.StatusOK, quote{int(dollars)})
	}
}

// startStandIns starts an HTTP server for each, and adds routes that show their
// bills and take them down.
func startStandIns(mux *http.ServeMux, failureRate float64) (providers []provider, stop func()) {
	standIns := newStandIns(failureRate)
	var servers []*httptest.Server
	for _, s := range standIns {
		server := httptest.NewServer(s)
		servers = append(servers, server)
		providers = append(providers, provider{s.name, server.URL, server.Client()})
		mux.HandleFunc("POST /stand-ins/"+s.name+"/down", func(http.ResponseWriter, *http.Request) { s.down.Store(true) })
		mux.HandleFunc("POST /stand-ins/"+s.name+"/up", func(http.ResponseWriter, *http.Request) { s.down.Store(false) })
	}
	mux.HandleFunc("GET /stand-ins/calls", func(w http.ResponseWriter, _ *http.Request) {
		calls := map[string]int64{}
		for _, s := range standIns {
			calls[s.name] = s.calls.Load()
		}
		reply(w, http.StatusOK, calls)
	})
	return providers, func() {
		for _, server := range servers {
			server.Close()
		}
	}
}
