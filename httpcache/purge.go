package httpcache

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/corralcache/corral/internal/glob"
)

// Purge invalidates every variant of a URL in the whole fleet, with the promise of
// corral.Cache.Delete. A whole URL, such as "https://example.com/users/7?full=1",
// costs one call of the store; its scheme does not matter. A path, such as
// "/users/7?full=1", stands for every host, and scans the store.
func (c *Cache) Purge(ctx context.Context, url string) error {
	u, err := parseTarget(url)
	if err != nil {
		return err
	}
	r := (&http.Request{Method: http.MethodGet, URL: u, Host: u.Host, Header: http.Header{}, Body: http.NoBody}).WithContext(ctx)
	if u.Host != "" {
		return c.responses.InvalidateTags(ctx, c.urlTags(r)...)
	}
	target := u.RequestURI()
	if c.options.Key != nil {
		target = c.options.Key(r)
	}
	_, err = c.responses.DeleteMatching(ctx, glob.Escape(target)+" *")
	return err
}

// PurgePrefix is Purge for the URLs that begin with prefix, which is a whole URL or
// a path. "/" is all of them. It scans the store, so prefer tags for what happens often.
func (c *Cache) PurgePrefix(ctx context.Context, prefix string) error {
	u, err := parseTarget(prefix)
	if err != nil {
		return err
	}
	pattern := glob.Escape(u.RequestURI()) + "*"
	if u.Host != "" {
		pattern += " " + glob.Escape(canonicalHost(u.Host)) + " *"
	}
	_, err = c.responses.DeleteMatching(ctx, pattern)
	return err
}

// PurgeTags is Purge for the responses that have one of the tags in Surrogate-Key or
// Cache-Tag. These are corral's tags, so it reaches the other caches of the Store,
// and their InvalidateTags reaches this one.
func (c *Cache) PurgeTags(ctx context.Context, tags ...string) error {
	return c.responses.InvalidateTags(ctx, tags...)
}

// errTarget does not quote the text, which may hold a password.
var errTarget = errors.New(`httpcache: that is neither a URL nor a path; give one such as "https://example.com/users/7" or "/users/7", with % written as %25`)

func parseTarget(text string) (*url.URL, error) {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "#")
	u, err := url.ParseRequestURI(text)
	if err != nil || !strings.HasPrefix(text, "/") && u.Host == "" {
		return nil, errTarget
	}
	return u, nil
}

// urlTags stand for a URL, whose variants are under keys that nobody can list. With
// Options.Key there are two, since a key can have many URLs and a URL many keys.
func (c *Cache) urlTags(r *http.Request) []string {
	tag := func(target string) string {
		sum := sha256.Sum256([]byte(c.options.Name + " " + canonicalHost(r.Host) + " " + target))
		return "url:" + base64.RawURLEncoding.EncodeToString(sum[:15])
	}
	target := targetOf(r)
	tags := []string{tag(target)}
	if c.options.Key != nil {
		get := *r
		get.Method, get.Body = http.MethodGet, http.NoBody
		if key := c.options.Key(&get); key != target {
			tags = append(tags, tag(key))
		}
	}
	return tags
}
