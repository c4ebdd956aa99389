// Valuation is a service that values a vehicle by its VIN. It asks three slow,
// fallible providers that charge for each call, and corral keeps the bill low.
//
// The providers are stand-ins that run in this process, and their prices are made up.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/corralcache/corral"
	"github.com/corralcache/corral/redisstore"
)

type config struct {
	redisURL    string
	ttl         time.Duration
	failureRate float64
}

func main() {
	cfg := config{redisURL: os.Getenv("REDIS_URL")}
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.DurationVar(&cfg.ttl, "ttl", 30*time.Minute, "how long a valuation is fresh")
	flag.Float64Var(&cfg.failureRate, "failure-rate", 0.05, "the share of calls that a stand-in provider fails, from 0 to 1")
	flag.Parse()

	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, listener, cfg); err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends.
func run(ctx context.Context, listener net.Listener, cfg config) error {
	var store corral.Store // without one, the cache lives in this process
	if cfg.redisURL != "" {
		redis, err := redisstore.Open(cfg.redisURL)
		if err != nil {
			return err
		}
		defer redis.Close()
		store = redis
	}

	mux := http.NewServeMux()
	providers, stopStandIns := startStandIns(mux, cfg.failureRate)
	defer stopStandIns()

	service, err := newService(store, providers, cfg.ttl)
	if err != nil {
		return err
	}
	defer service.Close()
	service.route(mux)

	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Printf("the providers are stand-ins; try: curl http://%s/valuations/1HGCM82633A004352", listener.Addr())

	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace))
}
