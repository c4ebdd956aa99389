package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"sync"
	"time"

	"github.com/corralcache/corral"
)

const providerTimeout = 3 * time.Second

// Valuation is what is cached.
type Valuation struct {
	VIN     string         `json:"vin"`
	Dollars int            `json:"dollars"`           // the mean of the quotes
	Quotes  map[string]int `json:"quotes"`            // by provider
	Missing []string       `json:"missing,omitempty"` // the providers that failed
}

// appraise asks all providers at once, and makes do with those that answer.
func appraise(ctx context.Context, providers []provider, vin string) (Valuation, error) {
	quotes, errs := make([]int, len(providers)), make([]error, len(providers))
	var calls sync.WaitGroup
	for i, p := range providers {
		calls.Go(func() { quotes[i], errs[i] = p.quote(ctx, vin) })
	}
	calls.Wait()

	v, sum := Valuation{VIN: vin, Quotes: map[string]int{}}, 0
	for i, p := range providers {
		if errs[i] == nil {
			v.Quotes[p.name] = quotes[i]
			sum += quotes[i]
		} else if !errors.Is(errs[i], errUnknownVIN) {
			log.Printf("provider %s: %v", p.name, errs[i])
			v.Missing = append(v.Missing, p.name)
		}
	}
	switch {
	case len(v.Quotes) > 0:
		v.Dollars = sum / len(v.Quotes)
		return v, nil
	case len(v.Missing) > 0:
		// Not ErrNotFound, which would be remembered: a provider that is down may know the VIN.
		return Valuation{}, errors.Join(errs...)
	default:
		return Valuation{}, corral.ErrNotFound
	}
}

var errUnknownVIN = errors.New("the VIN is unknown")

// provider is the client of one provider's API.
type provider struct {
	name   string
	url    string
	client *http.Client
}

type quote struct {
	Dollars int `json:"dollars"`
}

func (p provider) quote(ctx context.Context, vin string) (dollars int, err error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url+"/quote?vin="+vin, nil)
	if err != nil {
		return 0, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()

	switch response.StatusCode {
	case http.StatusOK:
		var q quote
		err := json.NewDecoder(response.Body).Decode(&q)
		return q.Dollars, err
	case http.StatusNotFound:
		return 0, errUnknownVIN
	default:
		return 0, fmt.Errorf("it answered %s", response.Status)
	}
}
