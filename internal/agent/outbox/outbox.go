// Package outbox turns the rows of a PostgreSQL table into spooled reports.
//
// It keeps no position: a row is there until it is deleted, so one whose transaction commits late is not missed.
package outbox

import (
	"context"
	_ "embed" // the SQL
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// SQL creates the outbox and its triggers.
//
//go:embed outbox.sql
var SQL string

const (
	format = "metrelay outbox format 1"
	// lookEvery finds rows that came with no notice, and a server that has gone.
	lookEvery = 5 * time.Second
	patience  = time.Minute

	// nextRows gives up to 1,000 rows and about 4 MiB. Of an oversized body it gives enough to be refused.
	nextRows = `
SELECT id, code, coalesce(station, ''), observed, coalesce(mark, ''), coalesce(name, 'outbox-' || id), ` +
		`substring(body FOR $1)
FROM (SELECT *, sum(length(body)) OVER (ORDER BY id) - length(body) AS before
      FROM (SELECT * FROM metrelay_outbox WHERE refused IS NULL ORDER BY id LIMIT 1000) first) sized
WHERE before < 4194304 ORDER BY id`
)

// A Row is one row of the outbox.
type Row struct {
	ID            int64
	Code, Station string
	Observed      time.Time
	Mark, Name    string
	Body          []byte
}

// A Source reads one database's outbox.
type Source struct {
	URL   settings.URL
	Spool *spool.Spool
	// Report makes a row's entry. Its error concerns that row alone, which stays in the table with the reason.
	Report func(Row) (spool.Entry, error)
	Alarms *alarm.Set
	Log    zerolog.Logger
}

// Run reads until ctx ends or the spool must be reopened, and connects again after any other failure.
func (s *Source) Run(ctx context.Context) error {
	return broker.Retry(ctx, zerolog.Nop(), func(ctx context.Context) error {
		err := s.session(ctx)
		if spool.MustReopen(err) {
			return broker.Stop(err)
		}
		if ctx.Err() == nil {
			s.Alarms.Raise("database", "", "no rows are being taken, and they stay in the outbox: "+err.Error())
		}
		return err
	})
}

// Check connects, and says what keeps the outbox from being read.
func Check(ctx context.Context, url settings.URL) error {
	conn, err := connect(ctx, url, nil)
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

func connect(ctx context.Context, url settings.URL, notified pgconn.NotificationHandler) (*pgx.Conn, error) {
	config, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	config.OnNotification = notified
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	var found string
	err = conn.QueryRow(ctx,
		`SELECT coalesce(obj_description(to_regclass('metrelay_outbox'), 'pg_class'), '')`).Scan(&found)
	switch {
	case err != nil:
	case found == "":
		err = errors.New(`the database has no table metrelay_outbox: make it with "station-client sql | psql"`)
	case found != format:
		err = fmt.Errorf("the table is %q, and this version reads %q: upgrade station-client", found, format)
	default: // Without these rights each row would be sent again and again.
		_, err = conn.Exec(ctx, `DELETE FROM metrelay_outbox WHERE id IS NULL AND false; `+
			`UPDATE metrelay_outbox SET refused = NULL WHERE false`)
	}
	// SQL_ASCII declares no encoding. Asked for UTF-8, the server would fail the whole query on one GBK name.
	if err == nil && conn.PgConn().ParameterStatus("server_encoding") == "SQL_ASCII" {
		_, err = conn.Exec(ctx, `SET client_encoding = 'SQL_ASCII'`)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

func (s *Source) session(ctx context.Context) error {
	notified := false
	conn, err := connect(ctx, s.URL, func(*pgconn.PgConn, *pgconn.Notification) { notified = true })
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, "LISTEN metrelay_outbox"); err != nil {
		return err
	}
	for {
		notified = false
		rows, err := s.drain(ctx, conn)
		if err != nil {
			return err
		}
		s.Alarms.Clear("database", "")
		if rows > 0 || notified {
			continue
		}
		wait, cancel := context.WithTimeout(ctx, lookEvery)
		err = conn.PgConn().WaitForNotification(wait)
		cancel()
		if err != nil && !pgconn.Timeout(err) {
			return err
		}
	}
}

// drain deletes a row only once its report is on disk. A crash in between gives the same report again, which
// dispatch drops as a repeat.
func (s *Source) drain(ctx context.Context, conn *pgx.Conn) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result, _ := conn.Query(ctx, nextRows, envelope.MaxBody+1) // CollectRows returns its error
	rows, err := pgx.CollectRows(result, pgx.RowToStructByPos[Row])
	if err != nil {
		return 0, err
	}
	var entries []spool.Entry
	var ids []int64
	for _, row := range rows {
		entry, refusal := s.Report(row)
		if refusal == nil {
			entries, ids = append(entries, entry), append(ids, row.ID)
			continue
		}
		s.Log.Warn().Int64("id", row.ID).Msgf("a row stays in the outbox: %v", refusal)
		_, err := conn.Exec(ctx, `UPDATE metrelay_outbox SET refused = $1 WHERE id = $2`, refusal.Error(), row.ID)
		if err != nil {
			return 0, err
		}
	}
	if len(entries) == 0 {
		return len(rows), nil
	}
	spooled, full := s.Spool.Add(entries)
	_, err = conn.Exec(ctx, `DELETE FROM metrelay_outbox WHERE id = ANY($1)`, ids[:len(spooled)])
	return len(rows), errors.Join(full, err)
}
