package identify_test

import (
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
)

func mustBeSendable(t *testing.T, r identify.Result) {
	t.Helper()
	back, err := envelope.ParseTime(envelope.FormatOTime(r.Time))
	if err != nil || !back.Equal(r.Time) || r.Time.IsZero() || !envelope.IsCode(r.Code) ||
		(r.Mark != "" && len(r.Mark) != 3) {
		t.Fatalf("%+v: %v", r, err)
	}
}

func FuzzName(f *testing.F) {
	for _, file := range files {
		f.Add(file.name)
	}
	c := catalog.Builtin()
	f.Fuzz(func(t *testing.T, name string) {
		r := identify.File(c, name, nil, modified, identify.Facts{})
		mustBeSendable(t, r)
		if upper := strings.ToUpper(name); !strings.Contains(upper, r.Station) || !strings.Contains(upper, r.Mark) {
			t.Fatalf("%q does not hold %+v", name, r)
		}
	})
}

func FuzzHeading(f *testing.F) {
	for _, file := range files {
		f.Add([]byte(file.body))
	}
	c := catalog.Builtin()
	f.Fuzz(func(t *testing.T, body []byte) {
		mustBeSendable(t, identify.File(c, "file", body, modified, identify.Facts{}))
	})
}

func FuzzFraming(f *testing.F) {
	for _, file := range wholeFiles {
		f.Add([]byte(file.body))
	}
	c := catalog.Builtin()
	f.Fuzz(func(t *testing.T, body []byte) {
		if ended, err := identify.Ended(c, "file", body); ended && err != nil {
			t.Fatalf("both whole and %v", err)
		}
		if identify.CheckBody(catalog.BUFR, body) == nil &&
			identify.CheckBody(catalog.BUFR, append(body, bufr4[:20]...)) == nil {
			t.Fatal("a message cut short passes")
		}
	})
}
