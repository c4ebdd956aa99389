package writebehind_test

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/corralcache/corral/writebehind"
)

// A deleted key keeps its row, with a NULL, so that its last ID is not forgotten.
const createViews = `CREATE TABLE views (key text PRIMARY KEY, n bigint, write_id bigint NOT NULL)`

const (
	incrementViews = `
		INSERT INTO views SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[])
		ON CONFLICT (key) DO UPDATE SET n = coalesce(views.n, 0) + excluded.n, write_id = excluded.write_id
		WHERE views.write_id < excluded.write_id`
	replaceViews = `
		INSERT INTO views SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[])
		ON CONFLICT (key) DO UPDATE SET n = excluded.n, write_id = excluded.write_id
		WHERE views.write_id < excluded.write_id`
)

type database interface { // a *pgx.Conn for one worker, or a *pgxpool.Pool
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

func flushViews(ctx context.Context, db database, writes []writebehind.Write[int64]) error {
	var keys [2][]string
	var numbers [2][]*int64
	var ids [2][]int64
	for _, w := range writes {
		statement, n := 1, &w.Value
		switch w.Op {
		case writebehind.Increment:
			statement, n = 0, &w.Delta
		case writebehind.Delete:
			n = nil
		}
		keys[statement] = append(keys[statement], w.Key)
		numbers[statement] = append(numbers[statement], n)
		ids[statement] = append(ids[statement], w.ID)
	}
	var batch pgx.Batch // one round trip, and one transaction
	batch.Queue(incrementViews, keys[0], numbers[0], ids[0])
	batch.Queue(replaceViews, keys[1], numbers[1], ids[1])
	return db.SendBatch(ctx, &batch).Close()
}
