// Package manual holds the manual and the programs' help to the code.
package manual

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/deliver"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/topology"
)

var update = flag.Bool("update", false, "write the tables of docs/settings.md from the code")

func TestEverySettingIsInTheManual(t *testing.T) {
	const page, firstTable = "../../docs/settings.md", "## station-client\n"
	relay := config.Defaults(topology.Province)
	var tables strings.Builder
	for _, section := range []struct {
		title    string
		settings []settings.Setting
	}{
		{"station-client", settings.Describe(new(agent.Defaults("")))},
		{"Both servers", settings.Describe(&relay.Common)},
		{"provincial-relay only", settings.Describe(&relay.Provincial)},
		{"metctl deliver", settings.Describe(new(deliver.Defaults()))},
	} {
		fmt.Fprintf(&tables, "\n## %s\n\n| setting | default | meaning |\n|---|---|---|\n", section.title)
		for _, s := range section.settings {
			if s.Help == "" {
				t.Errorf("%s: %s has no help", section.title, s.Key)
			}
			if s.Default != "" {
				s.Default = "`" + s.Default + "`"
			}
			help := strings.NewReplacer("`", "", "|", `\|`, "<", `\<`, "*", `\*`).Replace(s.Help)
			fmt.Fprintf(&tables, "| `%s` | %s | %s |\n", s.Key, s.Default, help)
		}
	}
	written, err := os.ReadFile(page)
	labtest.Must(t, err)
	intro, _, _ := strings.Cut(string(written), "\n"+firstTable)
	if want := intro + tables.String(); *update {
		labtest.Must(t, os.WriteFile(page, []byte(want), 0o644))
	} else if string(written) != want {
		t.Error("docs/settings.md differs from the code; run go test ./acceptance/manual -update")
	}
}
