package deliver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/metrelay/metrelay/consumer"
	"github.com/metrelay/metrelay/envelope"
)

const (
	// rejectStatus is EX_DATAERR of sysexits.h.
	rejectStatus = 65
	// commandWait keeps two single reports within the broker's 30 minutes for an acknowledgement.
	// A batch that takes longer is delivered again, and goes on where it was.
	// A large file has as much again for each GiB.
	commandWait = 10 * time.Minute
)

// A Command runs a program for each report, with the body on standard input and the headers in REPORT_* variables.
// No shell is involved, and no header becomes an argument.
type Command struct {
	Args   []string
	Output io.Writer
}

// Batch is one, so that a message is acknowledged as soon as the program has taken its last report.
func (Command) Batch() int { return 1 }

// Take counts a report as taken when the program exits with 0.
func (c Command) Take(ctx context.Context, reports []*envelope.Report) (int, error) {
	if err := c.run(ctx, reports[0], bytes.NewReader(reports[0].Body)); err != nil {
		return 0, err
	}
	return 1, nil
}

// TakeFile is Take for a large file.
func (c Command) TakeFile(ctx context.Context, file consumer.File) error {
	body, err := os.Open(file.Path)
	if err != nil {
		return err
	}
	defer body.Close()
	return c.run(ctx, file.Report, body)
}

func (c Command) run(ctx context.Context, r *envelope.Report, body io.Reader) error {
	ctx, cancel := context.WithTimeout(ctx, commandWait*time.Duration(1+r.Size()>>30))
	defer cancel()
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = body, c.Output, c.Output, time.Second
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "METRELAY_") { // These may hold the broker's password.
			cmd.Env = append(cmd.Env, variable)
		}
	}
	for _, name := range envelope.HeaderNames() {
		cmd.Env = append(cmd.Env, "REPORT_"+strings.ToUpper(name)+"="+r.Get(name))
	}
	err := runWithChildren(cmd)
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case cmd.ProcessState.ExitCode() == rejectStatus:
		return fmt.Errorf("%w %q: %s exited with %d", errRejected, r.FileName, c.Args[0], rejectStatus)
	default:
		return fmt.Errorf("%s failed on %q, which is kept and tried again: %w",
			c.Args[0], r.FileName, errors.Join(err, ctx.Err()))
	}
}
