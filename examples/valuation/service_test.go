package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/corralcache/corral/memstore"
)

// fleet is three instances and their providers, without a network, so that
// testing/synctest can let hours pass at once.
type fleet struct {
	standIns  []*standIn
	services  []*service
	instances []*http.ServeMux
}

type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	d.ServeHTTP(w, r)
	return w.Result(), r.Context().Err()
}

func withFleet(t *testing.T, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f, store := &fleet{standIns: newStandIns(0)}, memstore.New()
		defer store.Close()
		var providers []provider
		for _, s := range f.standIns {
			providers = append(providers, provider{s.name, "http://" + s.name, &http.Client{Transport: direct{s}}})
		}
		for range 3 {
			node, mux := store.Node(), http.NewServeMux()
			defer node.Close()
			s, err := newService(node, providers, 30*time.Minute)
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			s.route(mux)
			f.services, f.instances = append(f.services, s), append(f.instances, mux)
		}
		test(t, f)
		time.Sleep(time.Minute) // for calls that nobody waits for
	})
}

func (f *fleet) get(instance int, vin string) (a answer, status int) {
	w := httptest.NewRecorder()
	f.instances[instance].ServeHTTP(w, httptest.NewRequest("GET", "/valuations/"+vin, nil))
	_ = json.Unmarshal(w.Body.Bytes(), &a)
	return a, w.Code
}

func (f *fleet) appraisals() int64 { return f.standIns[0].calls.Load() }

func (f *fleet) setDown(down bool) {
	for _, s := range f.standIns {
		s.down.Store(down)
	}
}

func nthVIN(n int) string { return fmt.Sprintf("1HGCM82633A%06d", n) }

func TestLifeIsThirtyMinutesGiveOrTakeTwo(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		var lives []time.Duration
		for n := range 200 {
			f.get(0, nthVIN(n))
			entry, _, _ := f.services[0].valuations.Peek(t.Context(), nthVIN(n))
			lives = append(lives, time.Until(entry.Expires))
		}
		least, most := slices.Min(lives).Minutes(), slices.Max(lives).Minutes()
		if least < 28 || least > 29 || most < 31 || most > 32 {
			t.Errorf("lives range from %.1f to %.1f minutes", least, most)
		}
	})
}

func TestTheAnswerGivesItsAgeOnAnyInstance(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		first, _ := f.get(0, vin)
		time.Sleep(10*time.Minute + 500*time.Millisecond)
		second, _ := f.get(1, "%201hgcm82633a004352")
		if first.AgeSeconds != 0 || second.AgeSeconds != 600 || second.Dollars != first.Dollars || f.appraisals() != 1 {
			t.Errorf("got %+v, then %+v, from %d appraisals", first, second, f.appraisals())
		}
	})
}

func TestAMissingProviderShortensTheLife(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.standIns[1].down.Store(true)
		f.get(0, vin)
		f.setDown(false)
		time.Sleep(time.Minute)
		if got, _ := f.get(1, vin); !slices.Equal(got.Missing, []string{"beta"}) || got.Dollars != (got.Quotes["alpha"]+got.Quotes["gamma"])/2 {
			t.Errorf("after one minute: %+v", got)
		}
		time.Sleep(time.Minute + time.Second)
		if got, _ := f.get(1, vin); len(got.Quotes) != 3 {
			t.Errorf("after two: %+v", got)
		}
	})
}

func TestStaleWhileTheProvidersAreDownOrSlow(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		first, _ := f.get(0, vin)
		f.setDown(true)
		time.Sleep(40 * time.Minute)
		if got, _ := f.get(1, vin); !got.Stale || got.Dollars != first.Dollars || got.AgeSeconds != 2400 {
			t.Errorf("down: %+v", got)
		}
		if _, status := f.get(1, nthVIN(1)); status != http.StatusBadGateway {
			t.Errorf("down, and never valued: %d", status)
		}

		f.setDown(false)
		f.standIns[2].delay = 2 * time.Second
		time.Sleep(time.Minute)
		if got, _ := f.get(1, vin); !got.Stale {
			t.Errorf("slow: %+v", got)
		}
		time.Sleep(2 * time.Second)
		if got, _ := f.get(1, vin); got.Stale || len(got.Quotes) != 3 {
			t.Errorf("once they have answered: %+v", got)
		}
	})
}

func TestTheFleetKeepsToItsCapAndShedsTheExcess(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		statuses := make([]int, 400)
		var requests sync.WaitGroup
		for n := range statuses {
			requests.Go(func() { _, statuses[n] = f.get(n%3, nthVIN(n)) })
		}
		time.Sleep(600 * time.Millisecond) // no appraisal has ended yet
		if f.appraisals() != maxAppraisals {
			t.Errorf("%d appraisals at once", f.appraisals())
		}
		requests.Wait()
		slices.Sort(statuses)
		if got := slices.Compact(statuses); !slices.Equal(got, []int{http.StatusOK, http.StatusServiceUnavailable}) {
			t.Errorf("the statuses are %v", got)
		}
	})
}

func TestBadAndUnknownVINs(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		const unknown = "0HGCM82633A004352"
		if _, status := f.get(0, "1HGCM82633AOO4352"); status != http.StatusBadRequest || f.appraisals() != 0 {
			t.Errorf("a bad VIN: %d, after %d appraisals", status, f.appraisals())
		}
		f.standIns[1].down.Store(true)
		if _, status := f.get(0, unknown); status != http.StatusBadGateway {
			t.Errorf("unknown to those that are up: %d", status)
		}
		f.setDown(false)
		time.Sleep(time.Minute)
		for instance := range 3 {
			if _, status := f.get(instance, unknown); status != http.StatusNotFound || f.appraisals() != 2 {
				t.Errorf("unknown to all: %d, after %d appraisals", status, f.appraisals())
			}
		}
	})
}
