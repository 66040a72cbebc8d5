// Package deliver takes reports from a queue to a folder, a command or another broker.
package deliver

import (
	"context"
	"errors"
	"log/slog"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/consumer"
	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// errRejected means that a target will never take this one report.
var errRejected = errors.New("the target rejected the report")

// A Target is where reports go.
type Target interface {
	// Batch is how many reports Take likes at once.
	Batch() int
	// Take returns how many reports, from the first on, are durably in the target's custody, and why the next is not.
	// What it opens may last until ctx ends.
	Take(ctx context.Context, reports []*envelope.Report) (int, error)
	// TakeFile returns nil once a large file is durably in the target's custody. It leaves the file where it is.
	// It may be called while Take is at work.
	TakeFile(ctx context.Context, file consumer.File) error
}

// A Job is one queue's delivery.
type Job struct {
	From   broker.Endpoint
	Queue  string
	Target Target
	// Rejects is the folder for messages that are no reports, or that the target rejects.
	Rejects string
	// JoinFolder is where the pieces of large files gather.
	JoinFolder string
	Log        zerolog.Logger
}

// Run delivers until ctx ends. A report leaves the queue only once the target, or the folder of rejects, holds it.
func (j Job) Run(ctx context.Context) error {
	addresses, err := j.From.URLs.MarshalText()
	if err != nil {
		return err
	}
	return consumer.Consumer{
		Broker: string(addresses), TLS: j.From.TLS, Name: j.From.Name, Queue: j.Queue,
		MaxReports: j.Target.Batch(), Unreadable: j.rejectMessage, Log: slog.New(zerolog.NewSlogHandler(j.Log)),
		JoinFolder: j.JoinFolder, StoreFile: j.storeFile,
	}.Run(ctx, j.store)
}

// store returns nil once the target or the folder of rejects holds each report. After a failure it says how many
// they hold, so that those are not repeated.
func (j Job) store(ctx context.Context, reports []*envelope.Report) error {
	for done := 0; done < len(reports); {
		taken, err := j.Target.Take(ctx, reports[done:])
		done += taken
		if errors.Is(err, errRejected) {
			err = j.rejectReport(reports[done], err)
			if err == nil {
				done++
			}
		}
		if err != nil {
			return &consumer.PartialError{Stored: done, Err: err}
		}
	}
	return nil
}

func (j Job) storeFile(ctx context.Context, file consumer.File) error {
	err := j.Target.TakeFile(ctx, file)
	if errors.Is(err, errRejected) {
		return j.rejectFile(file, err)
	}
	return err
}
