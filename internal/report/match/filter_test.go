package match_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/match"
)

func parse(t *testing.T, source string) *match.Filter {
	t.Helper()
	f, err := match.Parse(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return f
}

func TestMistakesShowPlaceAndRemedy(t *testing.T) {
	t.Parallel()
	for source, want := range map[string][]string{
		`TYPE == "A" and IIII == "1"`:       {"(1:17)", "did you mean IIIII?"},
		`Filename endsWith ".BIN"`:          {"did you mean FileName?"},
		`station == "58847"`:                {"did you mean IIIII?"},
		`CCCC = "BEFZ"`:                     {"(1:6)", "compare with =="},
		`CCCC == BEFZ`:                      {"(1:9)", "in quotes"},
		`CCCC == “BEFZ”`:                    {"ASCII"},
		`CCCC == "A" AND BBB == ""`:         {"(1:13)", "and, or"},
		`not CCCC == "BEFZ"`:                {"parentheses"},
		`TYPE == 5`:                         {"TYPE is text"},
		`IIIII in 59..58`:                   {"empty"},
		`station.lat > "25"`:                {"without quotes"},
		`FileName matches "("`:              {"missing closing"},
		`TYPE`:                              {"expected a comparison"},
		`len(TYPE) > 2`:                     {"function len"},
		`IIIII in ["58847"`:                 {"(1:17)"},
		strings.Repeat(" ", 70000):          {"over the limit"},
		strings.Repeat("!", 20000) + "true": {"nesting"},
		strings.Repeat(`BBB == "" or (BBB == "" and (`, 7) + `BBB == ""` + strings.Repeat("))", 7): {"nested"},
	} {
		_, err := match.Parse(source)
		for _, part := range want {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%.40s: got %v, want %q in it", source, err, part)
			}
		}
	}
}

func TestNumbersAndRanges(t *testing.T) {
	t.Parallel()
	r := &envelope.Report{Header: envelope.Header{Station: "588"}, Key: "R.588.NATIONAL.SURF.A"}
	for source, want := range map[string]bool{
		``: true, `IIIII == 588`: true, `int(IIIII) in 500..588`: true, `IIIII in 589..600`: false,
		`IIIII not in 589..600`: true, `IIIII in "58".."59"`: true, `station.lat in 5..6`: true,
		`station.lon < 200`: false, `station.lon == ""`: true, `Key contains ".SURF."`: true, `IIIII in []`: false,
	} {
		if got := len(match.New(latitudes, parse(t, source)).Match(r, nil)) == 1; got != want {
			t.Errorf("%s: got %v", source, got)
		}
	}
}

func TestLongListsDoNotMultiply(t *testing.T) {
	t.Parallel()
	var list, either strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&list, `"%d",`, i)
	}
	for i := range 40 {
		fmt.Fprintf(&either, ` and (BBB == "" or Lane == "%d")`, i)
	}
	index := match.New(nil, parse(t, fmt.Sprintf("IIIII in [%s] and Sender in [%[1]s] and TYPE in [%[1]s]", &list)),
		parse(t, "true"+either.String()))
	for header, want := range map[envelope.Header]string{
		{Station: "7", Sender: "999", Code: "0"}:           "[0 1]",
		{Station: "7", Sender: "999", Code: "x", BBB: "A"}: "[]",
	} {
		if got := fmt.Sprint(index.Match(&envelope.Report{Header: header}, nil)); got != want {
			t.Errorf("%+v: got %s, want %s", header, got, want)
		}
	}
}

func TestUncovered(t *testing.T) {
	t.Parallel()
	var filters []*match.Filter
	for _, source := range []string{
		`CCCC == "BEHZ" and TYPE == "A.0001.0044.R001"`,
		`TYPE startsWith "A.0001" and CCCC in ["BEHZ", "BENC"]`,
		`CCCC == "BENC" and TYPE startsWith "A.0001.0043" and BBB == ""`,
		`25 <= station.lat <= 30 and station.lon > 110`,
		`station.lat in 26..27 and station.lon in 118..119`,
		`CCCC in ["BENC", "BEHZ"] and TYPE startsWith "A.0001"`,
	} {
		filters = append(filters, parse(t, source))
	}
	if got := match.Uncovered(filters); len(got) != 2 || got[0] != filters[1] || got[1] != filters[3] {
		t.Errorf("got %v", got)
	}
}

func TestCheckColumns(t *testing.T) {
	t.Parallel()
	f := parse(t, `station.cuonty == "闽侯"`)
	err := f.CheckColumns([]string{"lat", "county"})
	if err == nil || !strings.Contains(err.Error(), "did you mean county?") {
		t.Errorf("got %v", err)
	}
	if err := f.CheckColumns([]string{"cuonty"}); err != nil {
		t.Error(err)
	}
}
