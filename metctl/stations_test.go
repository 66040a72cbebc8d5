package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/report/stationlist"
)

func TestStationsCheck(t *testing.T) {
	list, own := filepath.Join(t.TempDir(), "list.csv"), filepath.Join(t.TempDir(), "catalog.toml")
	for path, text := range map[string]string{
		list: "台站表\n站名,站号,纬度(度.分),经度,省份,资料,类型\n甲,54511,39.48,116.5,火星,A.0001.0999.R001,x\n合计,2000\n",
		own:  "[[data]]\ncode = 'A.0001.0999.R001'\n",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	run := func(args ...string) (string, error) {
		var out strings.Builder
		app := &cli.App{Writer: &out, Commands: []*cli.Command{stationsCommand()}}
		err := app.Run(append([]string{"metctl", "stations", "check"}, args...))
		return out.String(), err
	}

	text, err := run(list)
	if err == nil || !strings.Contains(err.Error(), "row 3: the catalog has no data code A.0001.0999.R001") {
		t.Errorf("with the built-in catalog: %v", err)
	}
	for _, want := range []string{"degrees.minutes", "row 1 is passed over as a title", "row 4", "39.8", `"火星"`} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}

	text, err = run("--json", "--catalog", own, list)
	var result listCheck
	if err != nil || json.Unmarshal([]byte(text), &result) != nil || len(result.Stations) != 1 {
		t.Fatalf("with the server's catalog: %v\n%s", err, text)
	}
	want := stationlist.ColumnReading{Heading: "类型", Meaning: "other", Values: 1}
	if got := result.Sheets[0].Columns[6]; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
