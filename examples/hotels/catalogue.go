package main

import (
	"context"
	"errors"
)

// Hotel is an entry of the catalogue.
type Hotel struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	City       string `json:"city"`
	Rooms      int32  `json:"rooms"`
	PriceCents int32  `json:"price_cents"` // of a night, in euros
}

// currencies are those that prices can be shown in, besides euros.
var currencies = []string{"USD", "GBP", "CHF"}

var errSoldOut = errors.New("no room is free that night")

// A catalogue is what the routes need. The database is one by itself, and cached
// is the same with caches in front. An unknown hotel is corral.ErrNotFound.
type catalogue interface {
	Hotel(ctx context.Context, id string) (Hotel, error)
	Hotels(ctx context.Context, ids []string) (map[string]Hotel, error)
	Create(ctx context.Context, hotel Hotel) (Hotel, error)
	Update(ctx context.Context, hotel Hotel) error
	Remove(ctx context.Context, id string) error

	FreeRooms(ctx context.Context, id, night string) (int, error)
	Book(ctx context.Context, id, night string) (free int, err error)

	Views(ctx context.Context, id string) (int64, error)
	CountView(ctx context.Context, id string) error

	Rate(ctx context.Context, currency string) (perEuro float64, err error)
}
