package examples_test

import (
	"bufio"
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

const stem = "Z_SURF_I_58847_20270102080000_O_AWS_FTM"

type step struct{ name, station, observed, mark, sent, body, want string }

var steps = []step{
	{stem + ".BIN", "58847", "", "", "20270102080001.000", "A", "store"},
	{stem + ".BIN", "58847", "", "", "20270102080001.000", "A", "skip"},
	{stem + ".BIN", "58847", "", "", "2027-01-02 08:00:01", "A", "skip"},
	{stem + ".BIN", "58847", "", "", "20270102080001", "equal rank", "add"},
	{stem + ".BIN", "58847", "", "", "20270102080001", "equal rank", "skip"},
	{stem + ".BIN", "58847", "2027-01-02 08:00:00", "", "2027-01-02 08:00:03", "A", "replace"},
	{stem + ".BIN", "58847", "", "", "20270102080002.000", "B", "skip"},
	{stem + "-CCB.BIN", "58847", "", "CCB", "20270102080002.000", "CCB", "replace"},
	{stem + "-CCA.BIN", "58847", "", "CCA", "20270102080004.000", "CCA", "skip"},
	{stem + "-ccc.BIN", "58847", "", "", "20270102080000.000", "CCC", "replace"},
	{stem + ".BIN", "58847", "", "ccd", "20270102080000.000", "CCD", "replace"},
	{stem + ".BIN", "58847", "", "RRA", "20270102080005.000", "RRA", "store"},
	{stem + ".BIN", "58847", "", "AAA", "20270102080005.000", "AAA", "store"},
	{stem + ".XML", "58847", "", "", "20270102080001.000", "A", "store"},
	{stem + ".BIN", "58846", "", "", "20270102080001.000", "A", "store"},
	{stem + ".BIN", "58847", "20270102090000", "", "20270102080001.000", "A", "store"},
	{"wigos_0-1-2-3_20270102T080000.bufr4", "", "", "", "20270102080001.000", "A", "store"},
	{"wigos_0-1-2-3_20270102T080000.bufr4", "", "", "", "20270102080001.001", "B", "replace"},
	{"sigmet.txt", "58847", "", "", "20270102080002.000", "A", "store"},
	{"sigmet.txt", "58847", "", "", "20270102080001.000", "B", "store"},
	{"sigmet.txt", "58847", "", "", "20270102080002.000", "A", "skip"},
	{"sigmet.txt", "58847", "", "", "20270102080003.000", "A", "replace"},
	{"sigmet.txt", "58847", "", "CCA", "20270102080004.000", "A", "store"},
	{"Z_latest.txt", "58847", "", "", "20270102080002.000", "A", "store"},
	{"Z_latest.txt", "58847", "", "", "20270102080001.000", "B", "store"},
	{"\xb8\xa3.txt", "58847", "", "", "20270102080001.000", "A", "store"},
	{"\xb8\xa4.txt", "58847", "", "", "20270102080001.000", "A", "store"},
}

func (s step) report() *envelope.Report {
	return &envelope.Report{Body: []byte(s.body), Header: envelope.Header{
		Code: "A.0001.0044.R001", Centre: "BEFZ", Sender: "58847", OTime: cmp.Or(s.observed, "20270102080000"),
		FileName: s.name, Station: s.station, BBB: s.mark, SendTime: s.sent,
	}}
}

// byTheRule says what a consumer does with a report, given those that came before it.
func byTheRule(r *envelope.Report, earlier []*envelope.Report) string {
	action := "store"
	for _, other := range earlier {
		switch order := r.Version().Compare(other.Version()); {
		case r.Observation() != other.Observation():
		case order < 0, order == 0 && bytes.Equal(r.Body, other.Body):
			return "skip"
		case order == 0:
			action = "add"
		case action == "store":
			action = "replace"
		}
	}
	return action
}

func TestExamplesFollowTheRuleOfEnvelope(t *testing.T) {
	t.Parallel()
	built := filepath.Join(t.TempDir(), "consumer")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", built, "./go").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	// Debian's python3-pika and librabbitmq-client-java install to these places.
	for language, args := range map[string][]string{
		"go":     {built, "Q"},
		"python": {"/usr/bin/python3", "python/consumer.py", "Q"},
		"java": {
			"java", "-cp", "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar", "java/Consumer.java", "Q",
		},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			url := labtest.Vhost(t).AMQP
			ch := labtest.Channel(t, url)
			_, err := ch.QueueDeclare("Q", true, false, false, false, nil)
			labtest.Must(t, err)
			labtest.Must(t, ch.QueueBind("Q", "R.#", "amq.topic", false, nil))
			lines := start(t, url, args)
			var earlier []*envelope.Report
			for i, step := range steps {
				r := step.report()
				if got := byTheRule(r, earlier); got != step.want {
					t.Fatalf("step %d, %+v: envelope's rule says %s", i, step, got)
				}
				earlier = append(earlier, r)
				labtest.Must(t, ch.Publish("amq.topic", "R.x", false, false, r.Publishing(envelope.Raw)))
				if got := labtest.Receive(t, step.want, lines); !strings.HasPrefix(got, step.want+" ") {
					t.Fatalf("step %d, %+v: got %q", i, step, got)
				}
			}
		})
	}
}

func start(t *testing.T, url string, args []string) <-chan string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "AMQP_URL="+url), t.Output()
	out, err := cmd.StdoutPipe()
	labtest.Must(t, err)
	labtest.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	lines := make(chan string, 16)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(out); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	return lines
}
