package subscribers

import (
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestNoProgramEchoesAMisplacedPassword(t *testing.T) {
	t.Parallel()
	const address = "amqp://u:SECRET@127.0.0.1:1/"
	for _, args := range [][]string{
		{"station-client", "check", address},
		{"station-client", "check", "u:SECRET@127.0.0.1"},
		{"station-client", "check", "amqp://u:SECRET/ \"x@127.0.0.1"},
		{"station-client", "check", "postgres://127.0.0.1/name?password=SECRET"},
		{"station-client", "inspect", address},
		{"station-client", "inspect", "--json", address},
		{"metctl", address},
		{"metctl", "--" + address},
		{"metctl", "deliver", "--latest=" + address},
		{"provincial-relay", "run", "--config", address},
		{"national-ingest", "run", "--retention", address},
	} {
		result := labtest.Try(t, args[0], args[1:]...)
		if said := result.Stdout + result.Stderr; strings.Contains(said, "SECRET") || !strings.Contains(said, "xxxxx") {
			t.Errorf("%q said: %.300s", args, said)
		}
	}
}
