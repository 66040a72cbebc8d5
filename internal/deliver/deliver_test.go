package deliver_test

import (
	"context"
	"os"
	"path/filepath"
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

func run(t *testing.T, target deliver.Target, reports ...*envelope.Report) (rejects string, warned warnings) {
	t.Helper()
	from, ch := queue(t)
	for _, r := range reports {
		labtest.Must(t, ch.Publish("amq.topic", r.Key, false, false, r.Publishing(envelope.CTS2)))
	}
	rejects, warned = t.TempDir(), make(warnings, 100)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		job := deliver.Job{
			From: from, Queue: "Q", Target: target, Rejects: rejects, Log: zerolog.New(warned).Level(zerolog.WarnLevel),
		}
		ended <- job.Run(ctx)
	}()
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
		report("$(a b)", "1", "08", "", "one"), report("b", "2", "08", "", "two"),
		report("", "3", "08", "", "nameless"), report("d", "4", "08", "", "four"))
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
		report("a", "1", "08", "", "one"), report("b", "2", "08", "", "two"))
	labtest.Receive(t, "the return", warned)
	labtest.Must(t, ch.QueueBind("Q", "", "amq.fanout", false, nil))
	arrived, err := ch.Consume("Q", "", true, false, false, false, nil)
	labtest.Must(t, err)
	for missing := map[string]bool{"R.1 one": true, "R.2 two": true}; len(missing) > 0; {
		d := labtest.Receive(t, "a report", arrived)
		delete(missing, d.RoutingKey+" "+string(d.Body))
	}
}
