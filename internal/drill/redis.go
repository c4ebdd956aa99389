package drill

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/corralcache/corral/internal/glob"
	"github.com/corralcache/corral/internal/redisconn"
	"github.com/corralcache/corral/redisstore"
)

// Redis is a server to drill on. It may be in use: the drill writes only under a
// prefix of its own, and removes what it wrote.
type Redis struct {
	URL     string
	Prefix  string        // what the fresh prefix starts with
	Timeout time.Duration // of a command
	TLS     *tls.Config   // may be nil
	// Node returns a command that calls ServeNode with its standard input and output.
	Node func() *exec.Cmd
}

// Address is how a node reaches its trial's keys. It travels on a pipe, since a
// command line would show the password to every user of the machine.
type Address struct {
	URL, Prefix string
	Timeout     time.Duration
}

func (a Address) open(config *tls.Config) (*redisstore.Store, error) {
	options := []redisstore.Option{redisstore.Prefix(a.Prefix), redisstore.Timeout(a.Timeout)}
	if config != nil {
		options = append(options, redisstore.TLS(config))
	}
	return redisstore.Open(a.URL, options...)
}

// onRedis runs each node in a process of its own.
type onRedis struct {
	*Redis
	fresh string
}

func (r *Redis) connect(ctx context.Context) (*onRedis, error) {
	g := &onRedis{r, r.Prefix + "-drill-" + strings.ToLower(rand.Text()[:10])}
	store, err := g.address("ping").open(r.TLS)
	if err != nil {
		return nil, err
	}
	// Ping writes, so it is not cut short by an interrupt.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(4*time.Second, 2*r.Timeout))
	defer cancel()
	err = store.Ping(ctx)
	_ = store.Close() // it owes nothing
	if err != nil {
		_ = g.clearWithin(ctx) // a server that refused the heartbeat has nothing to clear
		return nil, fmt.Errorf("cannot drill on %s: %w", redisconn.Redact(r.URL), err)
	}
	return g, nil
}

func (g *onRedis) name() string { return "redis" }

func (g *onRedis) address(trial string) Address {
	return Address{g.URL, g.fresh + ":" + trial, g.Timeout}
}

func (g *onRedis) clear() error {
	// Each command has its timeout, and a scan takes as long as the server is large.
	if err := g.clearWithin(context.Background()); err != nil {
		return fmt.Errorf("keys that start with %q may be left in Redis, and can be deleted: %w", g.fresh+":", err)
	}
	return nil
}

func (g *onRedis) clearWithin(ctx context.Context) error {
	config, err := redisconn.Parse(g.URL)
	if err != nil {
		return err
	}
	config.Timeout = max(g.Timeout, 5*time.Second)
	config.Data.TLS, config.Sentinel.TLS = cmp.Or(g.TLS, config.Data.TLS), cmp.Or(g.TLS, config.Sentinel.TLS)
	client := redisconn.Open(config)
	defer client.Close()
	if err := client.Connect(ctx); err != nil {
		return err
	}
	// A dead node's last commands may still have been on their way during a scan.
	for range 5 {
		if found, err := unlinkAll(ctx, client, glob.Escape(g.fresh)+":*"); err != nil || !found {
			return err
		}
	}
	return errors.New("something goes on writing them")
}

func unlinkAll(ctx context.Context, client *redisconn.Client, match string) (found bool, _ error) {
	primaries, err := client.Primaries(ctx)
	if err != nil {
		return false, err
	}
	for _, primary := range primaries {
		for cursor := uint64(0); ; {
			page, err := primary.Do(ctx, "SCAN", strconv.FormatUint(cursor, 10), "MATCH", match, "COUNT", "1000").AsScanEntry()
			if err != nil {
				return found, err
			}
			var unlinks []redisconn.Command
			for _, key := range page.Elements {
				found, unlinks = true, append(unlinks, redisconn.Keyed("UNLINK", key))
			}
			for _, result := range client.Pipeline(ctx, unlinks) {
				if err := result.Error(); err != nil {
					return found, err
				}
			}
			if cursor = page.Cursor; cursor == 0 {
				break
			}
		}
	}
	return found, nil
}
