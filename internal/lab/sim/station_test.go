package sim

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestEcCodesReadsWhatWasObserved(t *testing.T) {
	t.Parallel()
	const reports = 200
	network := Network{Seed: 7, Stations: 12000, Start: time.Date(2026, 7, 31, 23, 0, 0, 0, time.UTC)}
	var file []byte
	for i := range reports {
		file = append(file, network.Surface(i).Body...)
	}
	path := filepath.Join(t.TempDir(), "surface.bufr")
	labtest.Must(t, os.WriteFile(path, file, 0o600))
	out, err := exec.Command("bufr_get", "-s", "unpack=1", "-F", "%.5f",
		"-p", "stationOrSiteName,typicalDate,typicalTime,latitude,airTemperature,nonCoordinatePressure,windSpeed,"+
			"#5#soilTemperature", path).CombinedOutput()
	if err != nil {
		t.Fatalf("bufr_get, which scripts/install provides: %v\n%s", err, out)
	}
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	if len(lines) != reports {
		t.Fatalf("ecCodes read %d reports of %d:\n%s", len(lines), reports, out)
	}
	temperatures := map[string]bool{}
	for i, line := range lines {
		s, at := network.Turn(i)
		w, got := s.weather(at), strings.Fields(line)
		if want := s.ID + " 20260731 230000"; strings.Join(got[:3], " ") != want {
			t.Fatalf("ecCodes read %q, want it to start %q", line, want)
		}
		for j, want := range []struct{ value, step float64 }{
			{s.latitude, 1e-5}, {w.air, 0.01}, {w.pressure, 10}, {w.wind, 0.1}, {w.soil[4], 0.01},
		} {
			if value, _ := strconv.ParseFloat(got[3+j], 64); math.Abs(value-want.value) > want.step {
				t.Errorf("in %q, %v should be %v", line, value, want.value)
			}
		}
		if w.air < 255 || w.air > 320 {
			t.Errorf("%s has %.0f K in July", s.ID, w.air)
		}
		temperatures[got[4]] = true
	}
	if len(temperatures) < reports*3/4 {
		t.Errorf("only %d different temperatures in %d reports", len(temperatures), reports)
	}
}

func TestNoBodyComesTwice(t *testing.T) {
	t.Parallel()
	network := Network{Seed: 1, Stations: 240, Start: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), Step: time.Minute}
	seen := map[string]bool{}
	for _, source := range []Source{network.Surface, network.Noise(64), network.Radar(100)} {
		for i := range 2000 {
			r := source(i)
			if seen[r.SHA256] {
				t.Fatalf("%s has the body of an earlier report", r.FileName)
			}
			seen[r.SHA256] = true
		}
	}
}
