// Package large tests files of over 15 MiB, with the real programs on real brokers.
package large

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/lab/sim"
	"github.com/metrelay/metrelay/internal/program/disk"
)

const (
	radarName = "Z_RADR_I_Z9591_20270102080000_O_DOR_SA_CAP.bin"
	// leastSize ends within a piece.
	leastSize = 16<<20 + 12345
)

// A rig is both tiers, and a station's folders.
type rig struct {
	*testing.T
	*lab.Lab
	watched, state string
	// stationBroker is the province's broker, as the station reaches it.
	stationBroker string
}

func newRig(t *testing.T, o lab.Options) *rig {
	t.Helper()
	t.Parallel()
	l := labtest.Lab(t, o)
	return &rig{T: t, Lab: l, watched: t.TempDir(), state: t.TempDir(), stationBroker: l.Province.AMQP}
}

type file struct{ path, digest string }

func (r *rig) write(name string, bytes io.Reader, size int64) file {
	r.Helper()
	path := filepath.Join(r.TempDir(), name)
	digest, err := sim.WriteLarge(path, bytes, size)
	labtest.Must(r, err)
	return file{path, digest}
}

// drop renames a file into the watched folder.
func (r *rig) drop(f file) {
	r.Helper()
	labtest.Must(r, os.Rename(f.path, filepath.Join(r.watched, filepath.Base(f.path))))
}

func (r *rig) station(verb string, args ...string) []string {
	return slices.Concat([]string{
		verb, "--broker", r.stationBroker, "--sender", "Z9591", "--centre", lab.Centre, "--state", r.state,
	}, args)
}

func (r *rig) runAgent(args ...string) *lab.Process {
	r.Helper()
	agent := labtest.Start(r, "station-client", r.station("run", append(args, "--watch", r.watched)...)...)
	r.says(agent, "ready:")
	return agent
}

func (r *rig) send(f file) { labtest.Run(r, "station-client", r.station("send", f.path)...) }

func (r *rig) metctl(tier *lab.Tier, verb string, args ...string) string {
	r.Helper()
	return labtest.Run(r, "metctl", slices.Concat([]string{verb}, tier.Flags(), args)...)
}

func (r *rig) ask(tier *lab.Tier, verb string, args ...string) string {
	r.Helper()
	return labtest.Run(r, "metctl", slices.Concat([]string{verb, "--server", tier.HTTP}, args)...)
}

func (r *rig) subscribe(tier *lab.Tier, name string, flags ...string) {
	r.Helper()
	r.metctl(tier, "subscribe", slices.Concat([]string{"--form", "batch", "--large"}, flags, []string{name})...)
}

// deliver takes a subscription's reports to a new folder.
func (r *rig) deliver(tier *lab.Tier, name string) (p *lab.Process, folder string) {
	folder = r.TempDir()
	p = labtest.Start(r, "metctl", "deliver", "--broker", tier.AMQP, "--queue", "Q.OBS.TO."+name, "--folder", folder)
	return p, folder
}

// arrives waits for a file's name in a folder, where it must be whole at first sight. It takes it away.
func (r *rig) arrives(f file, folder string) {
	r.Helper()
	path := filepath.Join(folder, filepath.Base(f.path))
	labtest.Eventually(r, path, func() bool {
		_, err := os.Stat(path)
		return err == nil
	})
	if digest, err := disk.DigestFile(r.Context(), path); err != nil || digest != f.digest {
		r.Fatalf("%s has the digest %s, not %s: %v", path, digest, f.digest, err)
	}
	labtest.Must(r, os.Remove(path))
}

func (r *rig) says(p *lab.Process, text string) {
	r.Helper()
	labtest.Eventually(r, p.Name+" to say "+text, func() bool { return strings.Contains(p.Output(), text) })
}

// events waits until a tier's trace of a file has an event of a kind, and returns the whole trace.
func (r *rig) events(tier *lab.Tier, name, kind string) (trace api.Trace) {
	r.Helper()
	labtest.Eventually(r, name+" to be "+kind, func() bool {
		trace = api.Trace{}
		answer := labtest.Try(r, "metctl", "trace", "--server", tier.HTTP, "--json", name)
		_ = json.Unmarshal([]byte(answer.Stdout), &trace) // No answer has no event.
		return slices.ContainsFunc(trace.Reports, func(t *api.Traced) bool {
			return slices.ContainsFunc(t.Events, func(e api.Event) bool { return e.Kind == kind })
		})
	})
	return trace
}

func (r *rig) get(url string, headers ...string) (status int, body []byte) {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, url, nil)
	labtest.Must(r, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	labtest.Must(r, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	labtest.Must(r, err)
	return response.StatusCode, body
}

func (r *rig) isEmpty(tier *lab.Tier, queues ...string) {
	r.Helper()
	for _, queue := range queues {
		if q, err := tier.Queue(queue); err != nil || q.Messages > 0 {
			r.Errorf("%s holds %d messages: %v", queue, q.Messages, err)
		}
	}
}
