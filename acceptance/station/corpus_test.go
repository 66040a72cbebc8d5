package station_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// corpus holds real files and names, which are no part of the project.
const corpus = "../../../shared/corpus"

func TestFilesReachBothNationalQueuesAsInspected(t *testing.T) {
	t.Parallel()
	list, err := os.ReadFile(corpus + "/file-names.txt")
	if err != nil {
		labtest.SkipOutsideCI(t, "the corpus is missing: "+err.Error())
	}
	tiers, dir := labtest.Lab(t, lab.Options{}), t.TempDir()
	paths, _ := filepath.Glob(corpus + "/files/*/*")
	names := append(strings.Fields(string(list)), "Z_SURF_I_58847_20260301060000_O_AWS_FTM-CCA.BIN", "a,b;c=%2C.bin")
	for i, name := range names {
		paths = append(paths, filepath.Join(dir, name))
		labtest.Must(t, os.WriteFile(filepath.Join(dir, name), hourly(i).body, 0o600))
	}
	var inspected []struct {
		File string
		envelope.Header
	}
	labtest.Must(t,
		json.Unmarshal([]byte(labtest.Run(t, "station-client", append([]string{"inspect", "--json"}, paths...)...)),
			&inspected))
	labtest.Run(t, "station-client", append([]string{
		"send", "--broker", tiers.Province.AMQP, "--sender", "GATEWAY", "--centre", lab.Centre, "--state", t.TempDir(),
	}, paths...)...)

	for _, queue := range []string{lab.CIMISSQueue, lab.MICAPSQueue} {
		deliveries, err := labtest.Channel(t, tiers.National.AMQP).Consume(queue, "", true, false, false, false, nil)
		labtest.Must(t, err)
		arrived := map[string]*envelope.Report{}
		for len(arrived) < len(paths) {
			d := labtest.Receive(t, "a report in "+queue, deliveries)
			report, err := envelope.FromDelivery(&d)
			labtest.Must(t, err)
			arrived[report.FileName] = report
		}
		for _, want := range inspected {
			body, err := os.ReadFile(want.File)
			got := arrived[filepath.Base(want.File)]
			if err != nil || got == nil || !bytes.Equal(got.Body, body) ||
				[4]string{
					got.Code,
					got.Station,
					got.OTime,
					got.BBB,
				} != [4]string{
					want.Code,
					want.Station,
					want.OTime,
					want.BBB,
				} {
				t.Errorf("%s did not reach %s as %+v: %v", want.File, queue, want.Header, err)
			}
		}
	}
	t.Logf("%d files", len(paths))
}
