package record

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
)

const kind = "note"

// A rig is an empty store. Its views reach the API over a link that the test can cut.
type rig struct {
	*testing.T
	vhost lab.Access
	store Store
	link  *lab.Link
}

func newRig(t *testing.T, vhost lab.Access) rig {
	r := rig{T: t, vhost: vhost, link: labtest.Link(t, lab.Shape{})}
	r.store = r.storeAt(vhost.Management)
	labtest.Must(t, vhost.Do(func(ch *amqp.Channel) error {
		return errors.Join(ch.ExchangeDeclare(r.store.Exchange, "fanout", true, false, true, false, nil),
			ch.ExchangeDeclare(r.store.Control, "fanout", true, false, false, false, nil))
	}))
	return r
}

func eachVersion(t *testing.T, test func(rig)) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) { test(newRig(t, vhost)) })
}

func (r rig) storeAt(api string) Store {
	var access management.Access
	labtest.Must(r, access.Broker.UnmarshalText([]byte(r.vhost.AMQP)))
	labtest.Must(r, access.Management.UnmarshalText([]byte(api)))
	client, err := access.Client()
	labtest.Must(r, err)
	endpoint, err := access.Endpoint("test")
	labtest.Must(r, err)
	return Store{API: client, Endpoint: endpoint, Exchange: "X.OBS.STATE", Control: "X.OBS.CONTROL"}
}

func (r rig) file() string { return filepath.Join(r.TempDir(), "OBS.json") }

// follow runs a view until stop is called or the test ends.
func (r rig) follow(file string) (v *View, stop func()) {
	v = NewView(r.storeAt(r.link.Via(r.vhost.Management)))
	v.File = file
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = broker.Retry(ctx, zerolog.Nop(), v.Follow) })
	stop = func() {
		cancel()
		running.Wait()
	}
	r.Cleanup(stop)
	return v, stop
}

func (r rig) ready(file string) (*View, func()) {
	r.Helper()
	v, stop := r.follow(file)
	r.await(v)
	return v, stop
}

func (r rig) await(v *View) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), labtest.Patience)
	defer cancel()
	labtest.Must(r, v.Ready(ctx))
}

func (r rig) importBindings(bindings ...rabbithole.BindingInfo) {
	r.Helper()
	for i := range bindings {
		bindings[i].Vhost = r.vhost.Vhost()
	}
	file, err := json.Marshal(map[string]any{"bindings": bindings})
	labtest.Must(r, err)
	labtest.Must(r,
		lab.Done(http.Post(r.vhost.Management+"/api/definitions", "application/json", bytes.NewReader(file))))
}

func (r rig) holds(records []Record, want map[string]string) {
	r.Helper()
	got, err := Decode[string](records, kind)
	if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("got %.40q, %v; want %.40q", got, err, want)
	}
}

func (r rig) stored() []Record {
	r.Helper()
	records, err := r.store.List()
	labtest.Must(r, err)
	return records
}

func (r rig) turnsStale(v *View) {
	r.Helper()
	count := Derive(v, kind, func(notes map[string]string) int { return len(notes) })
	labtest.Eventually(r, "the view to turn stale", func() bool {
		_, err := count()
		return err != nil && len(v.Alarms.List()) == 1
	})
}

func note(name, text string) Record {
	r, _ := New(kind, name, text)
	return r
}

func TestAViewStartsAndWritesWithTheAPIAway(t *testing.T) {
	eachVersion(t, func(r rig) {
		file := r.file()
		labtest.Must(r, r.store.Put(note("a", "1"), note("b", "1")))
		_, stop := r.ready(file)
		standby, _ := r.ready(r.file())
		stop()
		r.link.Cut()

		active, stop := r.ready(file)
		labtest.Must(r, active.Put(note("a", "2")))
		labtest.Must(r, active.Delete(kind, "b"))
		r.holds(active.Records(), map[string]string{"a": "2"})
		stop()
		restarted, _ := r.ready(file)
		r.holds(restarted.Records(), map[string]string{"a": "2"})

		r.await(standby)
		labtest.Must(r, standby.Put(note("c", "1")))
		r.holds(standby.Records(), map[string]string{"a": "2", "c": "1"})
		r.holds(r.stored(), map[string]string{"a": "2", "c": "1"})
	})
}

func TestAStaleCopyIsNotUsed(t *testing.T) {
	eachVersion(t, func(r rig) {
		file := r.file()
		running, _ := r.ready(r.file())
		_, stop := r.ready(file)
		stop()
		r.link.Cut()
		labtest.Must(r, r.store.Put(note("a", "1")))
		started, _ := r.follow(file)
		for _, v := range []*View{running, started} {
			r.turnsStale(v)
			if v.Put(note("a", "2")) == nil {
				r.Error("a stale view wrote")
			}
		}
		r.link.Restore()
		for _, v := range []*View{running, started} {
			r.await(v)
			r.holds(v.Records(), map[string]string{"a": "1"})
			if len(v.Alarms.List()) > 0 {
				r.Errorf("alarms stand: %v", v.Alarms.List())
			}
		}
	})
}

// The writer's connection is cut after ever more bytes, so each of its steps is the last in some run.
func TestAWriteThatIsCutShortLeavesNoWrongCopyCurrent(t *testing.T) {
	eachVersion(t, func(r rig) {
		conn, err := r.store.Endpoint.Dial(r.Context())
		labtest.Must(r, err)
		unmarked := 0
		for limit, done := int64(400), false; !done; limit += 50 {
			labtest.Must(r, r.store.Put(note("a", "old")))
			before, err := r.store.read(r.Context())
			labtest.Must(r, err)
			writer := r.store
			labtest.Must(r, writer.Endpoint.URLs.UnmarshalText([]byte(cutAfter(r.T, r.vhost.AMQP, limit))))
			_, err = writer.write(r.Context(), before, putting([]Record{note("a", "new")}), nil)
			done = err == nil

			labtest.Must(r, r.store.locked(r.Context(), func(*broker.Conn, string) error { return nil }))
			listed, err := r.store.listBindings()
			labtest.Must(r, err)
			after, markers, err := r.store.withMarkers(listed)
			labtest.Must(r, err)
			current, err := r.store.isCurrent(conn, before)
			labtest.Must(r, err)
			if current && after.revision != before.revision || len(markers) > 1 || len(r.stored()) != 1 {
				r.Fatalf("cut at %d bytes: current %v, markers %v, records %v", limit, current, markers, r.stored())
			}
			if len(markers) == 0 {
				unmarked++
			}
		}
		if unmarked == 0 {
			r.Error("no cut fell in the middle of the write")
		}
	})
}

func TestWritersAtOnceLoseNothing(t *testing.T) {
	eachVersion(t, func(r rig) {
		first, _ := r.ready(r.file())
		second, _ := r.ready(r.file())
		want := map[string]string{"shared": "same"}
		var writers sync.WaitGroup
		for w, writer := range []Writer{first, first, second, r.store} {
			for i := range 4 {
				name := fmt.Sprint(w, "-", i)
				want[name] = name
				writers.Go(func() {
					err := writer.Put(note(name, name), note("shared", "same"))
					if err != nil {
						r.Error(err)
					}
				})
			}
		}
		writers.Wait()
		r.holds(r.stored(), want)
		for _, v := range []*View{first, second} {
			r.await(v)
			r.holds(v.Records(), want)
		}
		if shared := r.stored()[len(want)-1]; shared.Revision != 16 {
			r.Errorf("16 writes made %+v", shared)
		}
	})
}

func TestImportedDefinitionsReplaceTheMarker(t *testing.T) {
	eachVersion(t, func(r rig) {
		file := r.file()
		_, stop := r.ready(file)
		stop()
		old, err := os.ReadFile(file)
		labtest.Must(r, err)
		r.importBindings(note("a", "imported").Bindings(r.store.Exchange)...)
		v, stop := r.ready(file)
		labtest.Eventually(r, "the imported record", func() bool { return len(v.Records()) == 1 })
		stop()

		r.link.Cut()
		labtest.Must(r, os.WriteFile(file, old, 0o600))
		v, _ = r.follow(file)
		r.turnsStale(v)
	})
}

func TestARecordThatTheAPIStoredCanBeReplaced(t *testing.T) {
	eachVersion(t, func(r rig) {
		stored := note("a", "福州 <1>").Bindings(r.store.Exchange)[0]
		labtest.Must(r, lab.Done(r.vhost.API().DeclareBinding(r.vhost.Vhost(), stored)))
		v, _ := r.ready(r.file())
		r.holds(v.Records(), map[string]string{"a": "福州 <1>"})
		r.link.Cut()
		labtest.Must(r, v.Put(note("a", "2")))
		listed, err := r.store.listBindings()
		if err != nil || len(listed) != 1 || listed[0].Arguments["format"] != "1" {
			r.Errorf("got %v, %v", listed, err)
		}
	})
}

func TestTheLargestRecordFits(t *testing.T) {
	eachVersion(t, func(r rig) {
		large := strings.Repeat("站", (MaxSize-2)/3)
		v, _ := r.ready(r.file())
		labtest.Must(r, r.store.Put(note("a", large)))
		r.await(v)
		r.holds(v.Records(), map[string]string{"a": large})
		labtest.Must(r, v.Put(note("a", "small")))
		listed, err := r.store.listBindings()
		if err != nil || len(listed) != 1 {
			r.Errorf("%d bindings are left, %v", len(listed), err)
		}
		if Save(v, kind, "b", large+"站") == nil {
			r.Error("a record over the limit was stored")
		}
	})
}

func TestReadersSeeEachStepOfASplitRecordAsBeforeOrAfter(t *testing.T) {
	older, newer := note("a", strings.Repeat("1", 3*partSize)), note("a", strings.Repeat("2", 2*partSize))
	older.Revision, newer.Revision = 1, 2
	both := newSnapshot(slices.Concat(older.bindings(), newer.bindings()))
	for _, c := range []struct {
		from    snapshot
		edit    edit
		allowed []string
	}{
		{newSnapshot(older.bindings()), putting([]Record{newer}), []string{older.JSON, newer.JSON}},
		{both, deleting(kind, []string{"a"}), []string{newer.JSON, ""}},
	} {
		var steps []change
		for _, b := range c.edit(c.from).Add {
			steps = append(steps, change{Add: []binding{b}})
		}
		for _, id := range c.edit(c.from).Remove {
			steps = append(steps, change{Remove: []string{id}})
		}
		state, seen := c.from, ""
		for i, step := range steps {
			state, seen = state.apply(step), ""
			for _, r := range assemble(state.list()) {
				seen = r.JSON
			}
			if !slices.Contains(c.allowed, seen) {
				t.Fatalf("step %d shows %.20s, of %d bytes", i, seen, len(seen))
			}
		}
		if seen != c.allowed[1] {
			t.Errorf("it ends as %.20s", seen)
		}
	}
}

func TestTheSamplesOpen(t *testing.T) {
	r := newRig(t, labtest.Vhost(t))
	text, err := os.ReadFile("testdata/format-2.json")
	labtest.Must(t, err)
	var bindings []rabbithole.BindingInfo
	labtest.Must(t, json.Unmarshal(text, &bindings))
	r.importBindings(bindings...)
	want := map[string]string{"a": "福州 and 厦门"}
	r.holds(r.stored(), want)

	saved, err := readCopy("testdata/copy-1.json", r.store.Exchange)
	labtest.Must(t, err)
	r.holds(assemble(saved.list()), want)
	// Every release must name the marker alike.
	if saved.revision != "02b0d2ba931aeb8454edd9ccd59d58c2" {
		t.Errorf("the revision is %s", saved.revision)
	}
}

func TestADamagedCopyIsReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t, labtest.Vhost(t))
	file := r.file()
	labtest.Must(t, r.store.Put(note("a", "right")))
	_, stop := r.ready(file)
	stop()
	text, err := os.ReadFile(file)
	labtest.Must(t, err)
	labtest.Must(t, os.WriteFile(file, []byte(strings.Replace(string(text), "right", "wrong", 1)), 0o600))
	r.link.Cut()
	v, _ := r.follow(file)
	r.turnsStale(v)
	r.link.Restore()
	r.await(v)
	r.holds(v.Records(), map[string]string{"a": "right"})
}

func TestAViewWritesInABrokerAlarm(t *testing.T) {
	t.Parallel()
	cluster := labtest.Cluster(t, lab.ClusterOptions{})
	r := newRig(t, cluster.Access)
	active, _ := r.ready(r.file())
	standby, _ := r.ready(r.file())
	r.link.Cut()
	_, err := cluster.Nodes[0].Ctl("set_disk_free_limit", "100000GB")
	labtest.Must(t, err)
	conn, err := r.store.Endpoint.Dial(t.Context())
	labtest.Must(t, err)
	ch, err := conn.Channel()
	labtest.Must(t, err)
	labtest.Eventually(t, "the alarm", func() bool {
		return ch.Publish("", "nowhere", false, false, amqp.Publishing{}) == nil && conn.Blocked()
	})
	labtest.Must(t, active.Put(note("a", "1"), note("b", "1")))
	labtest.Must(t, active.Delete(kind, "b"))
	r.holds(r.stored(), map[string]string{"a": "1"})

	_, err = cluster.Nodes[0].Ctl("set_disk_free_limit", "50MB")
	labtest.Must(t, err)
	r.await(standby)
	r.holds(standby.Records(), map[string]string{"a": "1"})
}

func TestALockThatIsNeverReleasedIsAbandoned(t *testing.T) {
	t.Parallel()
	r := newRig(t, labtest.Vhost(t))
	_, err := labtest.Channel(t, r.vhost.AMQP).QueueDeclare("X.OBS.STATE.LOCK.1", false, false, true, false, nil)
	labtest.Must(t, err)
	labtest.Must(t, r.store.Put(note("a", "1")))
	ctx, cancel := context.WithTimeout(t.Context(), abandonAfter/2)
	defer cancel()
	labtest.Must(t, r.store.locked(ctx, func(*broker.Conn, string) error { return nil }))
	r.holds(r.stored(), map[string]string{"a": "1"})
}
