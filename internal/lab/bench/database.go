package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/metrelay/metrelay/internal/agent/outbox"
	"github.com/metrelay/metrelay/internal/lab"
)

// observations is a user's table, with a trigger that puts each row's message into the outbox.
const observations = `
DROP TABLE IF EXISTS observations, metrelay_outbox;
CREATE TABLE observations (station text, name text, message bytea);
CREATE OR REPLACE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO metrelay_outbox (code, station, name, body) ` +
	`VALUES ('A.0001.0044.R001', NEW.station, NEW.name, NEW.message);
    RETURN NULL;
END $$;
CREATE TRIGGER report AFTER INSERT ON observations FOR EACH ROW EXECUTE FUNCTION report();
`

func database(ctx context.Context, b *Bench) error {
	postgres, err := lab.StartPostgres()
	if err != nil {
		return err
	}
	defer func() { _ = postgres.Stop() }()
	b.Note("from before the INSERT until a consumer of " + processorQueue +
		" has the row; the relay and ingest are stopped")
	for _, c := range []struct {
		name            string
		count, inCommit int
		every           time.Duration
		target          Target
	}{
		{
			"100 commits a second", b.Size(1000), 1, 10 * time.Millisecond,
			Target{Figure: "commit to consumer p99 ms", AtMost: 50},
		},
		{"commits of 1,000 rows", b.Size(30_000), 1000, 0, Target{Figure: "rows/s", AtLeast: 4000}},
	} {
		work := func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
			db, err := pgx.Connect(ctx, postgres.URL)
			if err != nil {
				return nil, err
			}
			defer db.Close(ctx)
			if _, err := db.Exec(ctx, observations+outbox.SQL); err != nil {
				return nil, err
			}
			a, err := newStation(r, r.Province.AMQP, "--database", postgres.URL)
			if err = errors.Join(err, a.start(ctx)); err != nil {
				return nil, err
			}
			defer a.Kill() // before the next trial makes its tables
			go r.Checker.Consume(ctx, r.Province.AMQP, processorQueue)
			return insertRows(ctx, r, db, seed, c.count, c.inCommit, c.every)
		}
		err := b.Measure(Case{
			Name:     c.name,
			Metrelay: b.Trial(ctx, Setup{Queues: []string{processorQueue}}, work),
			Targets:  []Target{c.target},
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// insertRows commits count rows, inCommit at a time, and measures how they reach the consumer.
func insertRows(
	ctx context.Context, r *Rig, db *pgx.Conn, seed uint64, count, inCommit int, every time.Duration,
) ([]Figure, error) {
	var stations, names []string
	var bodies [][]byte
	for i := range count {
		report := past(seed, count).Surface(i)
		stations = append(stations, report.Station)
		names = append(names, report.FileName)
		bodies = append(bodies, report.Body)
	}
	began := time.Now()
	for from := 0; from < count; from += inCommit {
		time.Sleep(time.Until(began.Add(time.Duration(from) * every)))
		to := min(from+inCommit, count)
		for i := from; i < to; i++ {
			r.Checker.Expect(names[i], bodies[i], "row", time.Now())
		}
		const insert = `INSERT INTO observations SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[])`
		if _, err := db.Exec(ctx, insert, stations[from:to], names[from:to], bodies[from:to]); err != nil {
			return nil, fmt.Errorf("insert: %w", err)
		}
	}
	if err := r.Await(ctx); err != nil || every == 0 {
		return []Figure{{"rows/s", float64(count) / time.Since(began).Seconds()}}, err
	}
	return Percentiles("commit to consumer", r.Checker.Latencies("row")), nil
}
