package deliver_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/deliver"
	"github.com/metrelay/metrelay/internal/lab/labtest"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// queue makes a virtual host whose queue Q takes all that amq.topic gets.
func queue(t *testing.T) (broker.Endpoint, *amqp.Channel) {
	t.Helper()
	url := labtest.Vhost(t).AMQP
	var e broker.Endpoint
	labtest.Must(t, e.URLs.UnmarshalText([]byte(url)))
	ch := labtest.Channel(t, url)
	_, err := ch.QueueDeclare("Q", true, false, false, false, nil)
	labtest.Must(t, err)
	labtest.Must(t, ch.QueueBind("Q", "#", "amq.topic", false, nil))
	return e, ch
}

// A warnings channel gets a value for each line that is logged.
type warnings chan struct{}

func (w warnings) Write(line []byte) (int, error) {
	w <- struct{}{}
	return len(line), nil
}

// cts2 and batches are two ways to send reports.
func cts2(reports ...*envelope.Report) (messages []broker.Message) {
	for _, r := range reports {
		messages = append(messages, broker.Message{Key: r.Key, Publishing: r.Publishing(envelope.CTS2)})
	}
	return messages
}

func batches(reports ...*envelope.Report) (messages []broker.Message) {
	for _, batch := range envelope.Batches(reports, (*envelope.Report).BatchLine) {
		messages = append(messages, broker.Message{Key: envelope.BatchKey, Publishing: batch})
	}
	return messages
}

func run(t *testing.T, target deliver.Target, messages []broker.Message) (rejects string, warned warnings) {
	t.Helper()
	from, ch := queue(t)
	for _, m := range messages {
		labtest.Must(t, ch.Publish("amq.topic", m.Key, false, false, m.Publishing))
	}
	rejects, warned = t.TempDir(), make(warnings, 100)
	ctx, stop := context.WithCancel(t.Context())
	job := deliver.Job{
		From: from, Queue: "Q", Target: target, Rejects: rejects, JoinFolder: t.TempDir(),
		Log: zerolog.New(warned).Level(zerolog.WarnLevel),
	}
	ended := make(chan error)
	go func() { ended <- job.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		labtest.Must(t, <-ended)
	})
	return rejects, warned
}

func TestACommandThatFailsGetsTheReportAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := `cd "$0"; test -e open || exit 1; test "$REPORT_IIIII" = 2 && exit 65; cat > "$REPORT_FILENAME"`
	rejects, warned := run(t, deliver.Command{Args: []string{"sh", "-c", script, dir}},
		cts2(report("$(a b)", "1", "08", "", "one"), report("b", "2", "08", "", "two"),
			report("", "3", "08", "", "nameless"), report("d", "4", "08", "", "four")))
	labtest.Receive(t, "the command to fail", warned)
	labtest.Must(t, os.WriteFile(filepath.Join(dir, "open"), nil, 0o600))
	labtest.Eventually(t, "two files and two rejects", func() bool {
		got := contents(t, dir)
		return got["$(a b)"] == "one" && got["d"] == "four" && len(contents(t, rejects)) == 4
	})
}

func TestAReportWaitsUntilTheOtherBrokerCanRouteIt(t *testing.T) {
	t.Parallel()
	to, ch := queue(t)
	_, warned := run(t, &deliver.Forwarder{To: to, Exchange: "amq.fanout", Form: envelope.Raw},
		cts2(report("a", "1", "08", "", "one"), report("b", "2", "08", "", "two")))
	labtest.Receive(t, "the return", warned)
	labtest.Must(t, ch.QueueBind("Q", "", "amq.fanout", false, nil))
	arrived, err := ch.Consume("Q", "", true, false, false, false, nil)
	labtest.Must(t, err)
	for missing := map[string]bool{"R.1 one": true, "R.2 two": true}; len(missing) > 0; {
		d := labtest.Receive(t, "a report", arrived)
		delete(missing, d.RoutingKey+" "+string(d.Body))
	}
}

func threeInABatch() []broker.Message {
	return batches(report("a", "1", "08", "", "one"), report("b", "2", "08", "", "two"),
		report("c", "3", "08", "", "three"))
}

func hasBody(t *testing.T, dir, body string) bool {
	t.Helper()
	return slices.Contains(slices.Collect(maps.Values(contents(t, dir))), body)
}

func TestBatchesReachAFolderAndADamagedOneIsKept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	folder, err := deliver.NewFolder(dir, "{FileName}", zerolog.Nop())
	labtest.Must(t, err)
	damaged := batches(report("x", "9", "08", "", "cut short"))
	damaged[0].Body = damaged[0].Body[:len(damaged[0].Body)-1]
	rejects, _ := run(t, folder, append(damaged, threeInABatch()...))
	labtest.Eventually(t, "three files", func() bool {
		_, err := os.Stat(filepath.Join(dir, "c"))
		return err == nil && maps.Equal(contents(t, dir), map[string]string{"a": "one", "b": "two", "c": "three"})
	})
	if !hasBody(t, rejects, string(damaged[0].Body)) {
		t.Errorf("the rejects are %q", contents(t, rejects))
	}
}

func TestACommandGetsEachReportOfABatchOnceThoughItRejectsOneAndFailsOnAnother(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := `cd "$0"; case $REPORT_IIIII in 2) echo rejected >> log; exit 65;; 3) test -e failed ||
		{ touch failed; exit 1; };; esac; echo "$(cat)" >> log`
	rejects, _ := run(t, deliver.Command{Args: []string{"sh", "-c", script, dir}}, threeInABatch())
	labtest.Eventually(t, "each report once", func() bool {
		return contents(t, dir)["log"] == "one\nrejected\nthree\n"
	})
	if len(contents(t, rejects)) != 2 || !hasBody(t, rejects, "two") {
		t.Errorf("the rejects are %q", contents(t, rejects))
	}
}

func TestAReportThatCannotBeRoutedDoesNotRepeatTheStartOfItsBatch(t *testing.T) {
	t.Parallel()
	to, ch := queue(t)
	labtest.Must(t, ch.QueueBind("Q", "R.1", "amq.direct", false, nil))
	_, warned := run(t, &deliver.Forwarder{To: to, Exchange: "amq.direct", Form: envelope.Raw}, threeInABatch())
	labtest.Receive(t, "the return", warned)
	labtest.Must(t, ch.QueueBind("Q", "R.2", "amq.direct", false, nil))
	labtest.Must(t, ch.QueueBind("Q", "R.3", "amq.direct", false, nil))
	arrived, err := ch.Consume("Q", "", true, false, false, false, nil)
	labtest.Must(t, err)
	for _, want := range []string{"R.1 one", "R.2 two", "R.3 three"} {
		d := labtest.Receive(t, want, arrived)
		if got := d.RoutingKey + " " + string(d.Body); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
