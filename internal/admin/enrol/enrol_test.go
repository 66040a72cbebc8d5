package enrol_test

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/admin/enrol"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

type fixture struct {
	*testing.T
	enrol.Office
	vhost lab.Access
}

func office(t *testing.T, v lab.Access, tier topology.Tier, topics ...topology.Topic) fixture {
	t.Helper()
	_, err := topology.Apply(v.API(), v.Vhost(), tier, topics)
	labtest.Must(t, err)
	o := enrol.Office{API: &management.Client{Client: v.API(), VHost: v.Vhost()}, Topics: topics}
	labtest.Must(t, o.Endpoint.URLs.UnmarshalText([]byte(v.AMQP)))
	return fixture{t, o, v}
}

// enrol returns the address by which the account logs in.
func (f fixture) enrol(a topology.Account) string {
	f.Helper()
	a.Centre = "BEFZ"
	labtest.Must(f, f.Record([]topology.Account{a}))
	var way enrol.Way
	labtest.Must(f, way.Broker.UnmarshalText([]byte(f.vhost.AMQP)))
	path, err := f.Issue(a, way, f.TempDir())
	labtest.Must(f, err)
	f.Cleanup(func() { _ = lab.Done(f.API.DeleteUser(a.Name)) })
	text, err := os.ReadFile(path)
	labtest.Must(f, err)
	return regexp.MustCompile(`amqp://[^']*`).FindString(string(text))
}

type act func(*amqp.Channel) error

func publish(exchange, key string) act {
	return func(ch *amqp.Channel) error {
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		if err := ch.Confirm(false); err != nil {
			return err
		}
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{})
		if err != nil || confirm.Wait() {
			return err
		}
		return <-closed
	}
}

func read(queue string) act {
	return func(ch *amqp.Channel) error { _, _, err := ch.Get(queue, false); return err }
}

func declare(queue string) act {
	return func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
		return err
	}
}

func bind(queue, exchange string) act {
	return func(ch *amqp.Channel) error { return ch.QueueBind(queue, "#", exchange, false, nil) }
}

func (f fixture) holds(address string, allowed, refused []act) {
	f.Helper()
	conn, err := amqp.Dial(address)
	labtest.Must(f, err)
	defer conn.Close()
	for i, do := range append(allowed, refused...) {
		ch, err := conn.Channel()
		labtest.Must(f, err)
		err = do(ch)
		refusal, _ := errors.AsType[*amqp.Error](err)
		if i < len(allowed) && err != nil ||
			i >= len(allowed) && (refusal == nil || refusal.Code != amqp.AccessRefused) {
			f.Errorf("act %d, of which %d are allowed: %v", i, len(allowed), err)
		}
	}
}

func TestSendersPublishOnlyAsThemselves(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		f := office(t, v, topology.Province, topology.Topic{Name: "OBS"}, topology.Topic{Name: "OBS_PQC"})
		for _, role := range []topology.Role{topology.RoleStation, topology.RoleGateway} {
			name := labtest.Unique("s")
			f.holds(f.enrol(topology.Account{Name: name, Role: role, Stations: []string{"F1001"}}),
				[]act{publish("X.OBS", "R."+name+".NATIONAL"), publish("X.OBS", "H."+name)},
				[]act{
					publish("X.OBS", "R.58848.NATIONAL"),
					publish("X.OBS", "R."+name+"1.NATIONAL"),
					publish("X.OBS_PQC", "H.58848"),
					publish("", "Q.OBS.TO.BABJ"),
					publish("X.OBS.OUT.CIMISS", "CIMISS"),
					publish("X.OBS.CONTROL", ""),
					read("Q.OBS.TO.Server"),
					declare("mine"),
				})
		}
		name := labtest.Unique("mdos")
		f.holds(f.enrol(topology.Account{Name: name, Role: topology.RoleProcessor, Stations: []string{"58847"}}),
			[]act{declare("Q.OBS.TO.Server"), read("Q.OBS.TO.Server"), publish("X.OBS_PQC", "R."+name+".NATIONAL")},
			[]act{
				publish("X.OBS", "R."+name+".NATIONAL"),
				publish("X.OBS_PQC", "R.58848.NATIONAL"),
				read("Q.OBS.TO.BABJ"),
			})
	})
}

func TestProvincesAndConsumersKeepToTheirOwn(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		f := office(t, v, topology.National, topology.Topic{Name: "OBS"})
		labtest.Must(t, declare("Q.OBS.DOWN.TSTA")(labtest.Channel(t, v.AMQP)))
		f.holds(f.enrol(topology.Account{Name: "TSTA", Role: topology.RoleProvince}),
			[]act{publish("X.OBS.BUNDLES", "B.TSTA"), read("Q.OBS.DOWN.TSTA")}, []act{
				publish("X.OBS.BUNDLES", "B.BEHZ"),
				publish("X.OBS", "R.TSTA.x"),
				read("Q.OBS.DOWN.BEHZ"),
				read("Q.OBS.INGEST"),
			})

		name := labtest.Unique("c")
		labtest.Must(t, record.Save(f.Stores()[0], topology.SubscriptionKind, name,
			topology.Subscription{Name: name, Queue: "Q.OBS.TO.CIMISS"}))
		f.holds(f.enrol(topology.Account{Name: name, Role: topology.RoleConsumer}),
			[]act{declare("Q.OBS.TO.CIMISS"), read("Q.OBS.TO.CIMISS")}, []act{
				read("Q.OBS.TO.MICAPS"),
				read("S.OBS.JOURNAL"),
				bind("Q.OBS.TO.CIMISS", "X.OBS"),
				publish("X.OBS", "R."+name+".x"),
				declare("mine"),
			})
	})
}

func TestANewSecretOrARevocationShutsOutTheOld(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, v lab.Access) {
		f := office(t, v, topology.Province, topology.Topic{Name: "OBS"})
		station := topology.Account{Name: labtest.Unique("s"), Role: topology.RoleStation}
		address := f.enrol(station)
		for _, shut := range []func(){
			func() { address = f.enrol(station) },
			func() { labtest.Must(t, f.Revoke([]string{station.Name})) },
		} {
			old := address
			ch := labtest.Channel(t, old)
			shut()
			labtest.Eventually(t, "the old connection to end", ch.IsClosed)
			if _, err := amqp.Dial(old); err == nil {
				t.Error("the old secret still logs in")
			}
		}
	})
}

func TestWhatCannotBeEnrolledIsRefused(t *testing.T) {
	t.Parallel()
	f := office(t, labtest.Vhost(t), topology.Province, topology.Topic{Name: "OBS"})
	for want, a := range map[string]topology.Account{
		"not enrolled as a station": {Name: f.API.Username, Role: topology.RoleStation},
		"cannot stand in":           {Name: "../5.*", Role: topology.RoleStation},
		"four capital letters":      {Name: "zhejiang", Role: topology.RoleProvince},
		"has no stations":           {Name: "gate", Role: topology.RoleGateway},
		"--topic OBS_PQC":           {Name: "mdos", Role: topology.RoleProcessor, Stations: []string{"58847"}},
		"metctl subscribe nobody":   {Name: "nobody", Role: topology.RoleConsumer},
	} {
		a.Centre = "BEFZ"
		if err := f.Record([]topology.Account{a}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := f.Revoke([]string{labtest.Unique("s")}); err == nil || !strings.Contains(err.Error(), "has no account") {
		t.Errorf("got %v", err)
	}
}
