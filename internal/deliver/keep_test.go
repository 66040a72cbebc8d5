package deliver_test

import (
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/deliver"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

const standardName = "Z_SURF_I_1_20270102080000_O_AWS_FTM.BIN"

func sent(at string, r *envelope.Report) *envelope.Report {
	r.SendTime = at
	return r
}

func observed(at string, r *envelope.Report) *envelope.Report {
	r.OTime = at
	return r
}

// holds checks the contents of one path, and those of all the other files, sorted.
func holds(t *testing.T, dir, name, want string, others ...string) {
	t.Helper()
	files := contents(t, dir)
	got := files[name]
	delete(files, name)
	if got != want || !slices.Equal(slices.Sorted(maps.Values(files)), others) {
		t.Errorf("%s holds %q beside %q; want %q beside %q", name, got, files, want, others)
	}
}

func TestEveryReportIsKeptAndTheNewestHasThePlainPath(t *testing.T) {
	t.Parallel()
	at := func(second, name, mark, body string) *envelope.Report {
		return sent("202601021200"+second, observed("20260102080000", report(name, "1", "08", mark, body)))
	}
	for what, c := range map[string]struct {
		reports []*envelope.Report
		plain   string
		others  []string
	}{
		"hours under one name": {
			[]*envelope.Report{
				report("a", "1", "07", "", "NIL"),
				report("a", "1", "08", "", "NIL"),
				report("a", "1", "09", "", "9"),
			},
			"9",
			[]string{"NIL", "NIL"},
		},
		"bulletins of one time": {
			[]*envelope.Report{at("01", "a", "", "1"), at("02", "a", "", "2"), at("03", "a", "", "3")},
			"3",
			[]string{"1", "2"},
		},
		"a delayed bulletin after a correction": {
			[]*envelope.Report{
				at("01", standardName, "", "first"),
				at("02", standardName, "CCA", "CCA"),
				at("03", standardName, "RRA", "RRA"),
			},
			"CCA",
			[]string{"RRA"},
		},
		"A, B, A under any name": {
			[]*envelope.Report{at("01", "a", "", "A"), at("02", "a", "", "B"), at("03", "a", "", "A")},
			"A",
			[]string{"B"},
		},
		"A, B, A under a standard name": {
			[]*envelope.Report{
				at("01", standardName, "", "A"),
				at("02", standardName, "", "B"),
				at("03", standardName, "", "A"),
			},
			"A", nil,
		},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			for _, order := range [][]int{{0, 1, 2, 0}, {2, 1, 0, 1}, {1, 2, 0, 2}} {
				dir := t.TempDir()
				for _, i := range order {
					write(t, dir, "{IIIII}", c.reports[i])
				}
				holds(t, dir, "1", c.plain, c.others...)
			}
		})
	}
}

func TestAReportDatedFarAheadShutsOutNoLaterOne(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a", standardName} {
		for _, ahead := range []*envelope.Report{
			sent("20260102080000", observed("22370102080000", report(name, "1", "08", "CCA", "ahead"))),
			sent("22370102080000", observed("22370102080000", report(name, "1", "08", "", "ahead"))),
			sent("22370102080000", observed("20260102080000", report(name, "1", "08", "", "ahead"))),
		} {
			later := sent("20260102090000", observed("20260102080000", report(name, "1", "08", "", "later")))
			all, latest := t.TempDir(), t.TempDir()
			write(t, all, "{FileName}", ahead, later, ahead)
			holds(t, all, name, "later", "ahead")
			writeAs(t, true, latest, "{FileName}", ahead, later)
			holds(t, latest, name, "later")
		}
	}
}

func TestLatestKeepsOneFileForEachStation(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, hour := range []string{"07", "09", "08"} {
		writeAs(t, true, dir, "{FileName}",
			report("a", "1", hour, "", "1 at "+hour), report("a", "2", hour, "CCA", "2 at "+hour))
	}
	holds(t, dir, "a", "2 at 09", "1 at 09")
}

func TestTheSettingLatestReachesTheFolder(t *testing.T) {
	t.Parallel()
	s := deliver.Defaults()
	labtest.Must(t, s.Broker.UnmarshalText([]byte("amqp://127.0.0.1")))
	s.Queue, s.Folder, s.Latest = "Q", t.TempDir(), true
	job, err := s.Job(io.Discard, zerolog.Nop())
	labtest.Must(t, err)
	reports := []*envelope.Report{report("a", "1", "08", "", "8"), report("a", "1", "09", "", "9")}
	_, err = job.Target.Take(t.Context(), reports)
	labtest.Must(t, err)
	holds(t, s.Folder, "a", "9")

	s.Folder, s.Command = "", []string{"sh"}
	if err := s.Validate(); err == nil || !strings.Contains(err.Error(), "--latest applies to a folder") {
		t.Errorf("with a command: got %v", err)
	}
}
