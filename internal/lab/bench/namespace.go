package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/metrelay/metrelay/internal/lab"
)

// NamespaceCommand is the command of this program that passes its argument to [RunInside] and prints the report.
const NamespaceCommand = "bench-in-namespace"

// request is what a bench asks of its process in a namespace.
type request struct {
	Options
	Row, Dir string
}

// inNamespace makes a row run in a process of its own, which has a network namespace for its brokers and servers.
func inNamespace(row func(context.Context, *Bench) error) func(context.Context, *Bench) error {
	return func(ctx context.Context, b *Bench) error {
		if lab.InNamespace() {
			congestion, err := lab.SetUpNamespace(b.TCP)
			if err != nil {
				return err
			}
			b.Note("TCP's congestion control is " + congestion + "; --tcp tries another")
			return row(ctx, b)
		}
		text, err := json.Marshal(request{Options: b.Options, Row: b.row, Dir: b.dir})
		if err != nil {
			return err
		}
		var out bytes.Buffer
		err = lab.RunInNamespace(ctx, &out, b.progress, NamespaceCommand, string(text))
		if out.Len() == 0 {
			return err
		}
		var report Report
		err = errors.Join(err, json.Unmarshal(out.Bytes(), &report))
		b.report.Results = append(b.report.Results, report.Results...)
		b.report.Notes = append(b.report.Notes, report.Notes...)
		return err
	}
}

// RunInside measures the row that the bench outside the namespace asks for, with the programs that it has built.
func RunInside(ctx context.Context, text string, progress io.Writer) (Report, error) {
	var r request
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return Report{}, err
	}
	programs := func(name string) string { return filepath.Join(r.Dir, name) }
	b := &Bench{Options: r.Options, Programs: programs, dir: r.Dir, progress: progress, row: r.Row}
	defer b.stopBrokers()
	for _, row := range Rows() {
		if row.Name == r.Row {
			err := row.Run(ctx, b)
			return b.report, err
		}
	}
	return Report{}, fmt.Errorf("there is no row %q", r.Row)
}
