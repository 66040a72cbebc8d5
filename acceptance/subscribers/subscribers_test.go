// Package subscribers tests what consumers get, with the real programs on real brokers.
package subscribers

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/admin/subscription"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// A site is one tier's virtual host and its server.
type site struct {
	*testing.T
	lab.Access
	server *lab.Process
	http   string
}

func open(t *testing.T, vhost lab.Access, tier string, more ...string) site {
	t.Helper()
	address := lab.Loopback(lab.FreePort())
	s := site{T: t, Access: vhost, http: "http://" + address}
	labtest.Run(t, "metctl", slices.Concat([]string{"topology", "apply", "--tier", tier}, s.Flags())...)
	program := map[string]string{"province": "provincial-relay", "national": "national-ingest"}[tier]
	s.server = labtest.Start(t, program,
		slices.Concat([]string{"run", "--state", t.TempDir(), "--http-listen", address}, s.Flags(), more)...)
	labtest.Eventually(t, program+" to dispatch", func() bool {
		return strings.Contains(s.server.Output(), "dispatching from")
	})
	return s
}

func national(t *testing.T, more ...string) site {
	t.Helper()
	t.Parallel()
	return open(t, labtest.Vhost(t), "national", more...)
}

func (s site) metctl(verb string, args ...string) string {
	s.Helper()
	return labtest.Run(s, "metctl", slices.Concat([]string{verb}, s.Flags(), args)...)
}

func (s site) refuses(want, verb string, args ...string) {
	s.Helper()
	r := labtest.Try(s, "metctl", slices.Concat([]string{verb}, s.Flags(), args)...)
	if r.Status == 0 || !strings.Contains(r.Stderr, want) {
		s.Errorf("%s %q: got %+v, want a refusal with %q", verb, args, r, want)
	}
}

func (s site) status(name string) subscription.Status {
	s.Helper()
	var list []subscription.Status
	labtest.Must(s, json.Unmarshal([]byte(s.metctl("subscriptions", "--json")), &list))
	if i := slices.IndexFunc(list, func(o subscription.Status) bool { return o.Name == name }); i >= 0 {
		return list[i]
	}
	return subscription.Status{}
}

func (s site) restart() {
	s.Helper()
	labtest.Must(s, s.server.Stop())
	labtest.Must(s, s.server.Start())
}

// reports makes the reports first to first+count-1 of a centre, which go round the stations 58000 to 58009.
func reports(centre string, first, count int) (list []*envelope.Report) {
	network := sim.Network{
		Seed:     uint64(centre[3]),
		Stations: 2400,
		Start:    time.Now().Truncate(time.Hour).Add(-24 * time.Hour),
		Step:     time.Hour,
	}
	for i := first; i < first+count; i++ {
		r := network.Surface(i)
		r.Centre, r.Station, r.FileName = centre, fmt.Sprint(58000+i%10), fmt.Sprint(centre, "-", i)
		list = append(list, r)
	}
	return list
}

func (s site) send(list []*envelope.Report, rate float64) error {
	load := sim.Load{
		Count:  len(list),
		Rate:   rate,
		Source: func(i int) *envelope.Report { return list[i] },
	}
	return load.Send(s.Context(), s.AMQP)
}

// pass returns once dispatch has passed reports on, as MICAPS's copies show.
func (s site) pass(list []*envelope.Report) {
	s.Helper()
	labtest.Must(s, s.send(list, 0))
	s.take("MICAPS", len(list))
}

// take returns the file names of a subscriber's next reports.
func (s site) take(name string, count int) (got []string) {
	s.Helper()
	labtest.Must(s, s.Do(func(ch *amqp.Channel) error {
		labtest.Must(s, ch.Qos(count, 0, false))
		deliveries, err := ch.Consume("Q.OBS.TO."+name, "test", false, false, false, false, nil)
		for err == nil && len(got) < count {
			d := labtest.Receive(s, fmt.Sprintf("report %d of %d for %s", len(got)+1, count, name), deliveries)
			got = append(got, fmt.Sprint(d.Headers["FileName"]))
		}
		// One ack for all: a quorum queue drops those that it has not yet applied when their channel closes.
		return cmp.Or(err, ch.Cancel("test", false), ch.Ack(uint64(count), true), ch.Close())
	}))
	return got
}

// gets checks that a subscriber has exactly the reports that want picks, each once.
func (s site) gets(name string, of []*envelope.Report, want func(*envelope.Report) bool) {
	s.Helper()
	var names []string
	for _, r := range of {
		if want(r) {
			names = append(names, r.FileName)
		}
	}
	got := s.take(name, len(names))
	slices.Sort(names)
	if slices.Sort(got); len(names) == 0 || !slices.Equal(got, names) {
		s.Errorf("%s got %v, want %v", name, got, names)
	}
	if q, err := s.Queue("Q.OBS.TO." + name); err != nil || q.Messages > 0 {
		s.Errorf("%s has %d more: %v", name, q.Messages, err)
	}
}
