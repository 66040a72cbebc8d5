package examples_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestExamplesHandleRepeatsAndCorrections(t *testing.T) {
	t.Parallel()
	built := filepath.Join(t.TempDir(), "consumer")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", built, "./go").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	// Debian's python3-pika and librabbitmq-client-java install to these places.
	for language, args := range map[string][]string{
		"go":     {built, "Q"},
		"python": {"/usr/bin/python3", "python/consumer.py", "Q"},
		"java":   {"java", "-cp", "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar", "java/Consumer.java", "Q"},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			url := labtest.Vhost(t).AMQP
			ch := labtest.Channel(t, url)
			_, err := ch.QueueDeclare("Q", true, false, false, false, nil)
			labtest.Must(t, err)
			labtest.Must(t, ch.QueueBind("Q", "R.#", "amq.topic", false, nil))
			lines := start(t, url, args)
			for _, step := range []struct{ name, station, mark, sent, want string }{
				{"first", "58847", "", "01", "store first 4"},
				{"first", "58847", "", "01", "skip first"},
				{"other", "58846", "", "01", "store other 4"},
				{"second-correction", "58847", "CCB", "02", "store second-correction 4"},
				{"overtaken", "58847", "CCA", "03", "skip overtaken"},
				{"delayed", "58847", "RRX", "04", "skip delayed"},
				{"many", "", "", "05", "store many 4"},
				{"more", "", "", "05", "store more 4"},
			} {
				r := envelope.Report{Body: []byte("BUFR"), Header: envelope.Header{
					Code: "A.0001.0044.R001", Centre: "BEFZ", Sender: "58847", OTime: "20270102080000",
					FileName: step.name, Station: step.station, BBB: step.mark, SendTime: "202701020800" + step.sent + ".000",
				}}
				labtest.Must(t, ch.Publish("amq.topic", "R.x", false, false, r.Publishing(envelope.Raw)))
				if got := labtest.Receive(t, step.want, lines); got != step.want {
					t.Fatalf("got %q, want %q", got, step.want)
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
