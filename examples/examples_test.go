package examples_test

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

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
	{"%B8%A3.txt", "58847", "", "", "20270102080001.000", "A", "store"},
	{"\xb8\xa3 +%;.txt", "58847", "", "", "20270102080001.000", "A", "store"},
	{"福<&>\u2028\"\\$}.txt", "58847", "", "", "20270102080001.000", "{\"size\":1}\n;\xff\n", "store"},
}

func (s step) report() *envelope.Report {
	extra := amqp.Table{"a": amqp.Table{"size": 1, "escaped": []any{"TYPE"}}, "b": "}"}
	return &envelope.Report{Key: "R.x", Body: []byte(s.body), Extra: extra, Header: envelope.Header{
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
		for _, form := range []envelope.Form{envelope.Raw, envelope.CTS2, envelope.Batch} {
			t.Run(language+"/"+string(form), func(t *testing.T) {
				t.Parallel()
				follow(t, args, form)
			})
		}
	}
}

// follow sends the steps to an example in one form. Then it sends them again in the raw form, where each is a
// repeat only if the example read the same headers and bytes from both.
func follow(t *testing.T, args []string, form envelope.Form) {
	url := labtest.Vhost(t).AMQP
	ch := labtest.Channel(t, url)
	_, err := ch.QueueDeclare("Q", true, false, false, false, nil)
	labtest.Must(t, err)
	labtest.Must(t, ch.QueueBind("Q", "#", "amq.topic", false, nil))
	var reports []*envelope.Report
	for i, step := range steps {
		r := step.report()
		if got := byTheRule(r, reports); got != step.want {
			t.Fatalf("step %d, %+v: envelope's rule says %s", i, step, got)
		}
		reports = append(reports, r)
	}
	publish(t, ch, reports, form)
	publish(t, ch, reports, envelope.Raw)
	lines := start(t, url, args)
	for i, step := range slices.Concat(steps, steps) {
		if i >= len(steps) {
			step.want = "skip"
		}
		got := labtest.Receive(t, step.want, lines)
		if !strings.HasPrefix(got, step.want+" ") || !strings.HasSuffix(got, fmt.Sprint(" ", len(step.body))) {
			t.Fatalf("step %d, %+v: got %q", i, step, got)
		}
	}
}

func publish(t *testing.T, ch *amqp.Channel, reports []*envelope.Report, form envelope.Form) {
	t.Helper()
	if form != envelope.Batch {
		for _, r := range reports {
			labtest.Must(t, ch.Publish("amq.topic", r.Key, false, false, r.Publishing(form)))
		}
		return
	}
	for some := range slices.Chunk(reports, 7) {
		for _, batch := range envelope.Batches(some, (*envelope.Report).BatchLine) {
			labtest.Must(t, ch.Publish("amq.topic", envelope.BatchKey, false, false, batch))
		}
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
