// Package bench measures metrelay from outside, beside a baseline in the same run.
package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
)

// Row is one benchmark.
type Row struct {
	Name, About string
	Run         func(context.Context, *Bench) error
}

// Options are the command line's.
type Options struct {
	Runs     int           // of each side of each case; 0 is three, or one for a long case
	Scale    float64       // multiplies the size of the work
	Seed     uint64        // of the first run; each later one adds 1
	Case     string        // only cases whose name holds this
	Corpus   string        // a folder of sample files, or ""
	Plots    string        // a folder for plots, or ""
	Soak     time.Duration // how long the soak lasts
	Prefetch int           // the Shovel's
	TCP      string        // the congestion control over a packet link; "" is the machine's
}

// Bench is what a row works with.
type Bench struct {
	Options
	Programs lab.Programs

	dir      string
	progress io.Writer
	row      string
	brokers  *lab.Brokers
	nodes    int
	report   Report
}

// Run measures the rows in turn. On an error it also returns what it had measured by then.
func Run(ctx context.Context, rows []Row, o Options, progress io.Writer) (Report, error) {
	dir, programs, err := lab.Workshop(ctx)
	if err != nil {
		return Report{}, err
	}
	b := &Bench{Options: o, Programs: programs, dir: dir, progress: progress, report: newReport(o)}
	for _, row := range rows {
		b.row = row.Name
		err := row.Run(ctx, b)
		b.stopBrokers() // No row inherits another's heap or logs.
		if err != nil {
			return b.report, fmt.Errorf("%s: %w", row.Name, err)
		}
	}
	return b.report, nil
}

// Size scales a count of work by --scale.
func (b *Bench) Size(n int) int { return max(int(float64(n)*b.Scale), 1) }

// Dir makes an empty folder, which is gone when the benchmark ends.
func (b *Bench) Dir() (string, error) { return os.MkdirTemp(b.dir, b.row+"-") }

// Note adds a line under the table, for a setting or a limit that a reader must know.
func (b *Bench) Note(note string) { b.report.Notes = append(b.report.Notes, b.row+": "+note) }

// Brokers returns a broker for each tier: lone nodes for 0, else so many nodes behind HAProxy. They serve the row until
// it asks for another number.
func (b *Bench) Brokers(nodes int) (*lab.Brokers, error) {
	if b.brokers != nil && b.nodes == nodes {
		return b.brokers, nil
	}
	b.stopBrokers()
	dir, err := b.Dir()
	if err != nil {
		return nil, err
	}
	b.nodes = nodes
	// The management API's counts are of no use here, and gathering them each second would cost the brokers.
	b.brokers, err = lab.StartBrokers(dir,
		lab.ClusterOptions{Nodes: nodes, Config: "collect_statistics_interval = 5000"})
	return b.brokers, err
}

func (b *Bench) stopBrokers() {
	if b.brokers != nil {
		b.brokers.Close()
		b.brokers = nil
	}
}
