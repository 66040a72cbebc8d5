package station_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestOutboxRowsBecomeReports(t *testing.T) {
	r := newRig(t)
	postgres, err := lab.StartPostgres()
	labtest.Must(t, err)
	t.Cleanup(func() { _ = postgres.Stop() })
	connect := func() (*pgx.Conn, func(string)) {
		db, err := pgx.Connect(t.Context(), postgres.URL)
		labtest.Must(t, err)
		return db, func(sql string) {
			t.Helper()
			_, err := db.Exec(t.Context(), sql)
			labtest.Must(t, err)
		}
	}
	db, exec := connect()
	value := func(query string) (text string) {
		labtest.Must(t, db.QueryRow(t.Context(), query).Scan(&text))
		return text
	}
	insert := func(name, body string) string {
		return fmt.Sprintf(`INSERT INTO metrelay_outbox (code, name, body) VALUES ('A.0001.0099.R001', '%s', %s);`,
			name, body)
	}

	process := r.run("--database", postgres.URL)
	r.awaitProblem("station-client sql")
	sql := labtest.Run(t, "station-client", "sql")
	exec(sql + sql + `
CREATE TABLE hourly (station int, observed timestamp, place text);
CREATE TRIGGER report AFTER INSERT ON hourly FOR EACH ROW ` +
		`EXECUTE FUNCTION metrelay_report('A.0001.0099.R001', 'station', 'observed');
SET TimeZone = 'Asia/Shanghai';
INSERT INTO hourly VALUES (58847, '2026-03-01 06:00', '福州');`)
	got := r.next()
	if got.Station != "58847" || got.OTime != "20260301060000" || !strings.Contains(string(got.Body), `"place": "福州"`) {
		t.Errorf("the trigger's report: %+v %s", got.Header, got.Body)
	}

	slow, execSlow := connect()
	execSlow("BEGIN;" + insert("first", "'1'"))
	exec(insert("second", "'2'"))
	r.arrive(file{"second", []byte("2")})
	execSlow("COMMIT")
	r.arrive(file{"first", []byte("1")})
	labtest.Must(t, slow.Close(t.Context()))

	exec(insert("empty", "''") + insert("huge", "repeat('x', 16000000)::bytea") +
		`INSERT INTO metrelay_outbox (code, body) VALUES ('A.1', 'x');` + insert("good", "'3'"))
	r.arrive(file{"good", []byte("3")})
	labtest.Eventually(t, "only the bad rows to be left", func() bool {
		return value(`SELECT count(*)::text FROM metrelay_outbox`) == "3"
	})
	reasons := value(`SELECT string_agg(refused, '|' ORDER BY id) FROM metrelay_outbox`)
	for _, want := range []string{"it is empty", "limit of 15 MiB", "not a data code"} {
		if !strings.Contains(reasons, want) {
			t.Errorf("the reasons %q lack %q", reasons, want)
		}
	}

	exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND usename = 'lab';` +
		insert("after", "'4'"))
	r.arrive(file{"after", []byte("4")})
	r.nothingElse()

	labtest.Must(t, process.Stop())
	exec(`COMMENT ON TABLE metrelay_outbox IS 'metrelay outbox format 2';` + sql)
	r.expect(1, says("FAIL  database", "format 2"), "check", "--database", postgres.URL)
	labtest.Must(t, db.Close(t.Context()))
}

func TestADatabaseIsReadInItsEncodingAndWithLibpqParameters(t *testing.T) {
	postgres, err := lab.StartPostgres()
	labtest.Must(t, err)
	t.Cleanup(func() { _ = postgres.Stop() })
	exec := func(url, sql string) {
		t.Helper()
		db, err := pgx.Connect(t.Context(), url)
		labtest.Must(t, err)
		defer db.Close(t.Context())
		_, err = db.Exec(t.Context(), sql)
		labtest.Must(t, err)
	}
	r := newRig(t)
	// SQL_ASCII declares no encoding, so its bytes pass as they are.
	for encoding, want := range map[string]string{"EUC_CN": "福州", "SQL_ASCII": "\xb8\xa3\xd6\xdd"} {
		name := strings.ToLower(encoding)
		url := strings.TrimSuffix(postgres.URL, "postgres") + name
		exec(postgres.URL, fmt.Sprintf("CREATE DATABASE %s ENCODING '%s' TEMPLATE template0", name, encoding))
		exec(url, labtest.Run(t, "station-client", "sql")+
			`INSERT INTO metrelay_outbox (code, name, body) VALUES ('A.0001.0099.R001', E'\xb8\xa3\xd6\xdd', '1')`)
		process := r.run("--database", url)
		if got := r.next(); got.FileName != want {
			t.Errorf("%s: the name is %q, want %q", encoding, got.FileName, want)
		}
		labtest.Must(t, process.Stop())
	}

	url := strings.TrimSuffix(postgres.URL, "postgres") + "euc_cn"
	config, err := pgx.ParseConfig(url)
	labtest.Must(t, err)
	login := fmt.Sprintf("port=%d&user=lab&password=%s", config.Port, config.Password)
	for address, want := range map[string]string{
		url + "?keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3": "ok    database",
		url + "?gssencmode=disable&fallback_application_name=agent&client_encoding=GBK":   "ok    database",
		url + "?sslcompression=0&ssl_min_protocol_version=TLSv1.2":                        "ok    database",
		"postgres:///euc_cn?host=127.0.0.1&" + login:                                      "ok    database",
		"postgres://localhost/euc_cn?hostaddr=127.0.0.1&" + login:                         "ok    database",
		url + "?keepalives_idle=soon":                                                     "keepalives_idle=soon",
		url + "?gssencmode=require":                                                       "require is not supported",
		url + "?sslcrl=list.pem":                                                          "sslcrl is not supported",
		url + "?sslmode=verify-full&sslrootcert=absent.pem":                               "absent.pem",
	} {
		result := r.try("check", "--database", address)
		said := result.Stdout + result.Stderr
		if !strings.Contains(said, want) || strings.Contains(said, config.Password) {
			t.Errorf("%s: want %q and no password, got %s", address, want, said)
		}
	}
}
