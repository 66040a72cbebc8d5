package service

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"
)

// hostVerbs is the verb by which Windows starts the program: "service host NAME ARGS...".
func hostVerbs() []*cli.Command {
	return []*cli.Command{{
		Name: "host", Hidden: true,
		Action: func(c *cli.Context) error { return svc.Run(c.Args().First(), host{c}) },
	}}
}

func hostArgs(in installation) []string {
	return slices.Concat(strings.Fields(in.Verb)[1:], []string{"host", "--", in.Name}, in.Args)
}

type host struct{ c *cli.Context }

// Execute runs the program's own verb until Windows asks it to stop.
func (h host) Execute(_ []string, requests <-chan svc.ChangeRequest, status chan<- svc.Status) (bool, uint32) {
	// Go gives a user's logging off as a signal, which must not stop a service.
	ctx, cancel := context.WithCancel(context.WithoutCancel(h.c.Context))
	defer cancel()
	app := h.c.App
	ended := make(chan error, 1)
	go func() { ended <- app.RunContext(ctx, append([]string{app.Name}, h.c.Args().Tail()...)) }()
	status <- svc.Status{State: svc.Running, Accepts: svc.AcceptStop | svc.AcceptShutdown}
	h.log((*eventlog.Log).Info, "started")
	for {
		select {
		case request := <-requests:
			if request.Cmd == svc.Interrogate {
				status <- request.CurrentStatus
				continue
			}
			status <- svc.Status{State: svc.StopPending, WaitHint: 30_000}
			cancel()
		case err := <-ended:
			if ctx.Err() != nil {
				h.log((*eventlog.Log).Info, "stopped")
				return false, 0
			}
			h.log((*eventlog.Log).Error, fmt.Sprintf("failed: %v", err))
			os.Exit(1) // Windows restarts a service that ends without saying so
		}
	}
}

func (h host) log(level func(*eventlog.Log, uint32, string) error, text string) {
	if log, err := eventlog.Open(h.c.Args().First()); err == nil {
		_ = level(log, 1, h.c.Args().First()+" "+text) // there is nowhere left to report its failure
		_ = log.Close()
	}
}
