package httpcache

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/corralcache/corral"
)

// A load is one request's offer to call the origin for one key. The cache may take
// it up after the request has ended, so it holds a copy of the request, which is
// cheap because every hit makes one, and never the ResponseWriter.
type load struct {
	*handler
	request http.Request // without its URL, header and body
	url     url.URL
	fields  []field

	who    audience
	reason string    // for Cache-Status
	known  *response // to revalidate in place of the cache's own
	alone  bool      // nothing is shared
	asIs   bool      // the origin sees the request's method, conditions and range

	began atomic.Bool // the cache has taken up the offer

	// Of the request that leaves and the load that ends, at least one sees the other.
	left    atomic.Bool
	outcome atomic.Pointer[outcome]
}

// An outcome is what a load has for the request that offered it.
type outcome struct {
	shared *response // what the cache was given
	status string    // for Cache-Status

	whole    *response // or else
	stream   *call
	deadline *time.Time // for writing whole, if the handler has set one
}

// errOrigin makes the cache keep the response that it has, and back off.
var errOrigin = errors.New("the origin answered with an error")

func (h *handler) newLoad(r *http.Request, who audience, reason string, known *response) *load {
	l := &load{handler: h, request: *r, url: *r.URL, fields: make([]field, 0, len(r.Header)), who: who, reason: reason, known: known}
	l.request.URL, l.request.Header, l.request.Body = nil, nil, http.NoBody
	for name, values := range r.Header {
		l.fields = append(l.fields, field{name, values})
	}
	return l
}

// leave ends a stream that the request has not taken, and will not.
func (l *load) leave() {
	l.left.Store(true)
	if own := l.outcome.Load(); own != nil && own.stream != nil {
		own.stream.abandon()
	}
}

func (l *load) original() *http.Request {
	r, u := l.request, l.url
	r.URL, r.Header = &u, headerOf(l.fields)
	return &r
}

// run is the corral.EntryLoader.
func (l *load) run(ctx context.Context, _ string, previous *corral.Entry[*response]) (*response, corral.Policy, error) {
	l.began.Store(true)
	r := l.original().WithContext(ctx)
	known, reason := l.known, l.reason
	if previous != nil && previous.Value.answers(r.Header) {
		known, reason = previous.Value, "stale"
	} else if previous != nil && previous.Value.status != 0 && !previous.Stale {
		// Several variants are in steady use. Rather than take turns at this key, and
		// be loaded twice, from now on each is at its own.
		return &response{vary: previous.Value.vary}, corral.Policy{TTL: keepFor}, nil
	}

	own, t, err := l.ask(r, known)
	if err != nil {
		return nil, corral.Policy{}, err
	}
	policy := corral.Policy{Private: true}
	own.shared, own.status = own.whole, "corral; fwd="+reason+own.status
	switch failed := isFailure(own.code()); {
	case failed && previous != nil && l.standsIn(previous):
		err = errOrigin
	case t.refusal == "" && !l.alone:
		res := own.whole
		res.age, res.lifetime, res.vary, res.variant = t.age, t.lifetime, t.vary, variantOf(t.vary, r.Header)
		res.reusable = t.policy.TTL > 0 || t.policy.StaleWhileRevalidate > 0
		policy = t.policy
		policy.Tags = append(policy.Tags, l.urlTags(r)...)
		own.status += "; stored"
	case failed && l.who == anonymous && !l.alone:
		// Those who wait share the fate, lest they all fall on a failing origin. The
		// page is not theirs to see.
		own.shared, policy = problem(own.code()), corral.Policy{NoStore: true}
		own.shared.reusable = true
	}
	if t.refusal != "" {
		own.status += "; detail=" + t.refusal
	}
	if own.shared == nil {
		own.shared = &response{}
	}
	if l.outcome.Store(own); l.left.Load() {
		l.leave()
	}
	return own.shared, policy, err
}

// ask calls the origin, conditionally if a response is known.
func (l *load) ask(r *http.Request, known *response) (*outcome, terms, error) {
	out := r.Clone(r.Context())
	for _, name := range [...]string{"Connection", "Upgrade", "Http2-Settings"} {
		delete(out.Header, name)
	}
	if !l.asIs {
		out.Method = http.MethodGet
		for _, name := range [...]string{"If-None-Match", "If-Modified-Since", "If-Range", "Range"} {
			delete(out.Header, name)
		}
	}
	validating := known != nil && addConditions(out.Header, known)

	began := time.Now()
	c, err := l.call(out, func(status int, header http.Header) (terms, patience) {
		if l.asIs {
			return terms{refusal: "as-is"}, streamNow
		}
		switch t := l.judge(status, header, l.who, time.Since(began)); {
		case validating && status == http.StatusNotModified:
			return t, waitToTheEnd
		case t.refusal == "" && !t.guessed && !l.alone:
			return t, waitToTheEnd
		// Cutting a short body off would cost the connection to the origin.
		case t.refusal == "" && !l.alone, isFailure(status), mayNeedNoBody(r.Method, r.Header):
			return t, waitUnlessTrickling
		default:
			return t, streamNow
		}
	})
	switch {
	case err != nil:
		return nil, terms{}, err
	case c.streaming:
		return &outcome{stream: c}, c.terms, nil
	case c.broken != 0:
		return &outcome{whole: problem(c.broken)}, terms{refusal: "incomplete"}, nil
	case !validating || c.status != http.StatusNotModified:
		return &outcome{whole: newResponse(c.status, c.sent, c.body), deadline: c.deadline}, c.terms, nil
	}
	header, same := known.updatedBy(c.sent)
	if !same {
		return l.ask(r, nil)
	}
	t := l.judge(known.status, header, l.who, time.Since(began))
	return &outcome{whole: newResponse(known.status, header, known.body), status: "; fwd-status=" + strconv.Itoa(c.status), deadline: c.deadline}, t, nil
}

func addConditions(request http.Header, known *response) (added bool) {
	for condition, validator := range map[string]string{"If-None-Match": "Etag", "If-Modified-Since": "Last-Modified"} {
		if value := known.get(validator); value != "" {
			request[condition], added = []string{value}, true
		}
	}
	return added
}

// isFailure is what RFC 5861 calls an error.
func isFailure(status int) bool {
	return status == http.StatusInternalServerError || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

// standsIn reports whether an entry may still answer when the origin fails.
func (l *load) standsIn(e *corral.Entry[*response]) bool {
	if e.Value.status == 0 || !e.Stale {
		return e.Value.status != 0
	}
	res := e.Value
	control, _ := controlOf(headerOf(res.fields))
	p := l.policy(control, res.lifetime, res.age)
	return time.Since(e.Expires) < max(p.StaleIfError, p.StaleWhileRevalidate)
}

func (o *outcome) code() int {
	if o.stream != nil {
		return o.stream.status
	}
	return o.whole.status
}

func (o *outcome) write(w http.ResponseWriter, r *http.Request) {
	if o.stream != nil {
		o.stream.deliver(w, r, o.status)
		return
	}
	if o.deadline != nil {
		_ = http.NewResponseController(w).SetWriteDeadline(*o.deadline)
	}
	var age string // none says that the origin has just been asked
	if o.whole.age > 0 {
		age = strconv.FormatInt(int64(o.whole.age/time.Second), 10)
	}
	o.whole.write(w, r, age, o.status)
}
