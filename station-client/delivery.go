package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/program/command"
)

const exitCodes = `The exit code is 0 when all is confirmed, 1 when something could
not be taken, and 3 when reports are kept and have yet to leave.`

func deliveryFlags() []cli.Flag {
	return []cli.Flag{
		command.JSONFlag(),
		&cli.DurationFlag{
			Name:  "wait",
			Value: 5 * time.Second,
			Usage: "stop waiting when the broker has been away this long",
		},
	}
}

// A delivery is what became of the reports of one send or resend.
type delivery struct {
	Confirmed int       `json:"confirmed"`
	Kept      int       `json:"kept"`
	Failed    int       `json:"failed"`
	Files     []outcome `json:"files"`

	client *agent.Client
	ids    []spool.ID
}

type outcome struct {
	File  string `json:"file"`
	State string `json:"state"` // confirmed, kept or failed
	agent.Receipt
}

func (d *delivery) note(file string, receipt agent.Receipt) {
	for _, warning := range receipt.Warnings {
		fmt.Fprintln(os.Stderr, command.Printable(fmt.Sprintf("warning: %s: %s", file, warning)))
	}
	result := outcome{file, "confirmed", receipt}
	if receipt.Error != "" {
		d.fail(&result, receipt.Error)
	} else {
		d.ids = append(d.ids, receipt.ID)
	}
	d.Files = append(d.Files, result)
}

func (d *delivery) fail(file *outcome, reason string) {
	d.Failed, file.State, file.Error = d.Failed+1, "failed", reason
	fmt.Fprintln(os.Stderr, command.Printable(fmt.Sprintf("not sent: %s: %s", file.File, reason)))
}

// deliver lets spoolAll hand reports to the agent, waits for their confirms, and prints the result.
func deliver(c *cli.Context, s agent.Settings, spoolAll func(*delivery) error) (err error) {
	d := &delivery{client: agent.NewClient(s, command.Logger("").Level(zerolog.ErrorLevel))}
	defer func() { err = cmp.Or(err, d.client.Close()) }()
	if err := spoolAll(d); err != nil {
		return err
	}
	bar := progress(int64(len(d.ids)), "sending")
	left, stuck := d.client.Await(c.Context, d.ids, c.Duration("wait"), func(waiting int, status agent.Status) {
		if len(status.Large) > 0 {
			bar.Describe("sending " + command.Printable(describeTransfer(status.Large[0])))
		}
		_ = bar.Set(len(d.ids) - waiting)
	})
	_ = bar.Finish()
	kept := left.Waiting
	d.Confirmed, d.Kept = len(d.ids)-len(kept)-len(left.Lost), len(kept)
	slices.Sort(kept)
	for i, file := range d.Files {
		if _, waits := slices.BinarySearch(kept, file.ID); waits {
			d.Files[i].State = "kept"
		} else if reason := left.Lost[file.ID]; reason != "" {
			d.fail(&d.Files[i], reason)
		}
	}
	if c.Bool("json") {
		err = command.PrintJSON(c, d)
	} else {
		_, err = fmt.Fprintf(c.App.Writer, "%d confirmed by the broker, %d kept to send later, %d not taken\n",
			d.Confirmed, d.Kept, d.Failed)
	}
	return cmp.Or(err, d.verdict(s, stuck))
}

func (d *delivery) verdict(s agent.Settings, stuck error) error {
	message, code := "", 0
	if errors.Is(stuck, context.Canceled) {
		stuck = errors.New("stopped waiting")
	}
	if stuck != nil {
		how := "the running agent sends them as soon as it can"
		if d.client.OwnsAgent() {
			how = `they leave with the next "station-client send" or "station-client run"`
		}
		message, code = fmt.Sprintf("%v\nNothing is lost: the reports are kept in %s, and %s.", stuck, s.State, how), 3
	}
	if d.Failed > 0 {
		code = 1
	}
	if code == 0 {
		return nil
	}
	return cli.Exit(message, code)
}

func progress(total int64, doing string, more ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(max(total, 1), append(more, progressbar.OptionSetDescription(doing),
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish())...)
}
