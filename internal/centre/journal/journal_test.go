package journal_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestAPositionIsHeldToItsEntry(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
		_, err := labtest.Channel(t, vhost.AMQP).QueueDeclare("S", true, false, false, false,
			amqp.Table{"x-queue-type": "stream"})
		labtest.Must(t, err)
		j := journal.Journal{Stream: "S"}
		labtest.Must(t, j.Endpoint.URLs.UnmarshalText([]byte(vhost.AMQP)))
		first, err := j.Mark(t.Context())
		labtest.Must(t, err)
		end, err := j.Mark(t.Context())
		labtest.Must(t, err)
		labtest.Must(t, j.Check(t.Context(), first, end))

		for _, lost := range []journal.Position{
			{Offset: first.Offset, ID: "another"}, {Offset: end.Offset + 1, ID: end.ID},
		} {
			if err := j.Check(t.Context(), lost, end); !errors.Is(err, journal.ErrGone) {
				t.Errorf("%+v: %v", lost, err)
			}
		}
	})
}

// The file is never written again: every later version must open it.
func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	stored, err := os.ReadFile("testdata/format1.entry")
	labtest.Must(t, err)
	e, err := journal.Decode(stored)
	labtest.Must(t, err)
	reports, err := e.Reports()
	labtest.Must(t, err)
	if len(reports) != 2 || reports[1].Station != "58847" || string(reports[1].Body) != "second" ||
		e.Time.Year() != 2027 || e.Owed["MICAPS"].Has(0) || !e.Owed["MICAPS"].Has(1) ||
		e.Heartbeats[0].Waiting != 3 || e.Rejections[0].Reason != "the body is empty" {
		t.Errorf("%+v holds %+v", e, reports)
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	t.Parallel()
	_, err := journal.Decode([]byte(`{"format":2,"owed":7}` + "\n"))
	if err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
	if e, err := journal.Decode([]byte("a stray message")); err != nil || e.Kind != "" {
		t.Errorf("a stray message gave %+v, %v", e, err)
	}
}
