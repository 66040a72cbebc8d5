package simulation

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// Each case builds the simulation with one ack moved ahead of the confirm that it must follow.
func TestTheSimulationCatchesAnAckThatComesTooEarly(t *testing.T) {
	if testing.Short() {
		t.Skip("each case is a build of its own")
	}
	for name, c := range map[string]struct{ file, before, ack string }{
		"dispatch": {"dispatch/place.go", "err = p.place(group)", "_ = p.ack(group)"},
		"drain":    {"dispatch/drain.go", "offered.publish(", "_ = load.Ack()"},
		"lane":     {"uplink/lane.go", "sent <- next", "_ = next.ack()"},
		"parking":  {"uplink/sort.go", "for rank, reports := range byRank", "_ = p.source.Ack(deliveries...)"},
	} {
		t.Run(name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", c.file))
			labtest.Must(t, err)
			source, err := os.ReadFile(path)
			labtest.Must(t, err)
			if strings.Count(string(source), c.before) != 1 {
				t.Fatalf("%s must hold %q once", c.file, c.before)
			}
			changed, overlay := filepath.Join(t.TempDir(), "changed.go"), filepath.Join(t.TempDir(), "overlay.json")
			early := strings.Replace(string(source), c.before, c.ack+"\n"+c.before, 1)
			labtest.Must(t, os.WriteFile(changed, []byte(early), 0o600))
			replacement, err := json.Marshal(map[string]map[string]string{"Replace": {path: changed}})
			labtest.Must(t, err)
			labtest.Must(t, os.WriteFile(overlay, replacement, 0o600))

			test := exec.Command("go", "test", "-vet=off", "-overlay", overlay, "-run", "EverySchedule")
			out, err := test.CombinedOutput()
			if err == nil || !strings.Contains(string(out), "lacks [report-") {
				t.Errorf("the simulation did not find the loss: %v\n%s", err, out)
			}
		})
	}
}
