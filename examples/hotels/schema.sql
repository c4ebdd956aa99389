-- Runs at every start, as one transaction. The lock makes instances take turns.
SELECT pg_advisory_xact_lock(hashtext('hotels schema'));

CREATE TABLE IF NOT EXISTS hotels (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name        text   NOT NULL,
    city        text   NOT NULL,
    rooms       int    NOT NULL CHECK (rooms > 0),
    price_cents int    NOT NULL -- in euros
);

CREATE TABLE IF NOT EXISTS nights (
    hotel_id bigint REFERENCES hotels ON DELETE CASCADE,
    night    date,
    booked   int NOT NULL,
    PRIMARY KEY (hotel_id, night)
);

-- No foreign key: a view may arrive after its hotel was deleted.
CREATE TABLE IF NOT EXISTS views (
    hotel_id   bigint PRIMARY KEY,
    count      bigint NOT NULL,
    last_write bigint NOT NULL DEFAULT 0 -- see SaveViews
);

CREATE TABLE IF NOT EXISTS rates (
    currency text PRIMARY KEY,
    per_euro double precision NOT NULL
);

-- Made-up data, for an empty database.
INSERT INTO hotels (name, city, rooms, price_cents)
SELECT 'Hotel ' || n, (ARRAY['Lisbon', 'Oslo', 'Vienna', 'Athens'])[1 + n % 4], 20 + n % 80, 6000 + n % 50 * 400
FROM generate_series(1, 1000) AS n
WHERE NOT EXISTS (SELECT FROM hotels);

INSERT INTO rates VALUES ('USD', 1.1), ('GBP', 0.85), ('CHF', 0.95) ON CONFLICT DO NOTHING;
