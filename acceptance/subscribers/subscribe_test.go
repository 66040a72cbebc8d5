package subscribers

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestASubscriptionFromStartToEnd(t *testing.T) {
	t.Parallel()
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
		s := open(t, vhost, "national")
		const filter = `IIIII in ["58001", "58002"] and TYPE startsWith "A.0001"`
		wanted := func(r *envelope.Report) bool { return r.Station == "58001" || r.Station == "58002" }
		s.pass(reports("BEFZ", 0, 20))
		labtest.Eventually(t, "the dry run to count", func() bool {
			out := s.metctl("subscribe", "--dry-run", "--filter", filter, "TWO")
			return strings.Contains(out, "4 of 20") && strings.Contains(out, "covers many")
		})
		s.refuses("no subscription", "unsubscribe", "TWO")

		s.metctl("subscribe", "--filter", filter, "TWO")
		s.pass(reports("BEFZ", 20, 20))
		s.restart()
		s.metctl("subscribe", "--deadline", "1m", "TWO") // It keeps its filter.
		s.pass(reports("BEFZ", 40, 20))
		s.gets("TWO", reports("BEFZ", 20, 40), wanted)

		s.pass(reports("BEFZ", 61, 1))
		labtest.Eventually(t, "a report to wait", func() bool { return s.status("TWO").Waiting == 1 })
		s.refuses("still holds 1", "unsubscribe", "TWO")
		s.metctl("unsubscribe", "--yes", "TWO")
		if _, err := s.Queue("Q.OBS.TO.TWO"); err == nil || s.status("TWO").Name != "" {
			t.Error("the subscription or its queue is left")
		}
	})
}

func TestMistakesAreRefused(t *testing.T) {
	s := national(t)
	s.refuses("did you mean IIIII?", "subscribe", "--filter", `IIII == "1"`, "X")
	s.refuses("needs a station list", "subscribe", "--filter", `station.lat > 1`, "X")
	s.refuses("does not exist", "subscribe", "--queue", "nowhere", "X")
	s.refuses("does not exist", "subscribe", "--exchange", "nowhere", "X")
	s.refuses("servers' own", "subscribe", "--queue", "Q.OBS.INGEST", "X")
	s.refuses("feeds Q.OBS.TO.MICAPS already", "subscribe", "--queue", "Q.OBS.TO.MICAPS", "X")
	s.refuses("for a new subscription", "subscribe", "--from", "1h", "MICAPS")
	s.refuses("needs a province", "subscribe", "--remote", "X")
	s.refuses("letters, digits", "subscribe", "a b")
	if s.status("X").Name != "" {
		t.Error("a refused subscription was stored")
	}
}

func TestStationAttributesAndAQueueThatExists(t *testing.T) {
	list := filepath.Join(t.TempDir(), "stations.csv")
	labtest.Must(t, os.WriteFile(list, []byte("站号,纬度,经度,流域\n58001,26.5,119,闽江\n58002,31,119,闽江\n58003,26,119,九龙江\n"),
		0o600))
	s := national(t, "--stations", list)
	_, err := labtest.Channel(t, s.AMQP).QueueDeclare("Q.OBS.TO.OWN", true, false, false, false, nil)
	labtest.Must(t, err)
	labtest.Eventually(t, "the server to name its columns", func() bool {
		args := slices.Concat([]string{"subscribe", "--filter", `station.lta > 1`, "X"}, s.Flags())
		return strings.Contains(labtest.Try(t, "metctl", args...).Stderr, `no column "lta"`)
	})
	s.metctl("subscribe", "--queue", "Q.OBS.TO.OWN", "--filter", `station.lat in 25..30 and station["流域"] == "闽江"`,
		"RIVER")
	s.pass(reports("BEFZ", 0, 20))
	s.metctl("unsubscribe", "RIVER") // The queue is not its own, so it stays with all that it holds.
	s.gets("OWN", reports("BEFZ", 0, 20), func(r *envelope.Report) bool { return r.Station == "58001" })
}

func TestDeliverToAFolderLosesNothingToAKill(t *testing.T) {
	s, dir, sent := national(t), t.TempDir(), reports("BEFZ", 0, 600)
	p := labtest.Start(t, "metctl", "deliver", "--broker", s.AMQP, "--queue", lab.CIMISSQueue, "--folder", dir,
		"--path", "{IIIII}/{FileName}")
	written := func(r *envelope.Report) bool {
		body, err := os.ReadFile(filepath.Join(dir, r.Station, r.FileName))
		if err == nil && !slices.Equal(body, r.Body) {
			t.Fatalf("%s is not as it was sent", r.FileName)
		}
		return err == nil
	}
	labtest.Must(t, s.send(sent, 0))
	labtest.Eventually(t, "a first file", func() bool { return written(sent[0]) })
	p.Kill()
	labtest.Must(t, p.Start())
	for _, r := range sent {
		labtest.Eventually(t, r.FileName, func() bool { return written(r) })
	}
}
