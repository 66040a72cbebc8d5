// Package demo sends files through a lab with the real programs, and times each hop.
package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// Result is what the national consumers saw.
type Result struct {
	sim.Tally
	SentTwice int   `json:"sent_twice"`
	Hops      []Hop `json:"hops"`
}

// Hop is how long reports took between two of the times in their headers.
type Hop struct {
	Name     string  `json:"name"`
	MedianMS float64 `json:"median_ms"`
	MaxMS    float64 `json:"max_ms"`
}

// stamps are when a report entered the spool, the relay and the ingest, and when it arrived.
type stamps [4]time.Time

// Run has each station send one file. Every tenth sends it again, as from a new PC.
func Run(ctx context.Context, l *lab.Lab, stations int) (result Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	checker := sim.NewChecker(lab.CIMISSQueue, lab.MICAPSQueue)
	var mu sync.Mutex
	var arrivals []stamps
	go checker.Consume(ctx, l.National.AMQP, lab.CIMISSQueue)
	go sim.Consume(ctx, l.National.AMQP, lab.MICAPSQueue, func(d *amqp.Delivery) {
		mu.Lock()
		defer mu.Unlock()
		arrivals = append(arrivals, stampsOf(d))
		checker.TickDelivery(lab.MICAPSQueue, d)
	})

	hour := time.Now().Truncate(time.Hour)
	for i := 0; i < stations && ctx.Err() == nil; i++ {
		station, copies := sim.NewStation(1, 8700+i), 1
		if i%10 == 0 {
			copies, result.SentTwice = 2, result.SentTwice+1
		}
		checker.Expect(station.FileName(hour), station.BUFR(hour), "", time.Now())
		for range copies {
			if err := send(l, station, hour); err != nil {
				return result, err
			}
		}
	}
	if err := checker.Await(ctx, time.Minute); ctx.Err() != nil || checker.Tally().Arrived == 0 {
		return result, err
	}
	mu.Lock()
	defer mu.Unlock()
	result.Tally, result.Hops = checker.Tally(), []Hop{
		hop("station to provincial relay", arrivals, 0, 1),
		hop("relay to national ingest", arrivals, 1, 2),
		hop("ingest to consumer", arrivals, 2, 3),
		hop("the whole way", arrivals, 0, 3),
	}
	return result, nil
}

func send(l *lab.Lab, station sim.Station, hour time.Time) error {
	pc, err := os.MkdirTemp(l.Dir, station.ID+"-")
	if err != nil {
		return err
	}
	file, err := station.Write(pc, hour)
	if err != nil {
		return err
	}
	return l.Programs.Run("station-client", "send", "--broker", l.Province.AMQP,
		"--sender", station.ID, "--centre", lab.Centre, "--state", pc+"/state", file)
}

func stampsOf(d *amqp.Delivery) stamps {
	s := stamps{3: time.Now()}
	for i, header := range []string{"SendTime", "RelayTime", "IngestTime"} {
		text, _ := d.Headers[header].(string)
		s[i], _ = envelope.ParseTime(text) // A missing stamp shows as a hop of centuries.
	}
	return s
}

func hop(name string, arrivals []stamps, from, to int) Hop {
	var took sim.Latencies
	for _, s := range arrivals {
		took = append(took, s[to].Sub(s[from]))
	}
	slices.Sort(took)
	return Hop{name, took.Percentile(50).Seconds() * 1000, took.Percentile(100).Seconds() * 1000}
}

// Print writes the result for people.
func (r Result) Print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nhop\tmedian\tslowest")
	for _, h := range r.Hops {
		fmt.Fprintf(table, "%s\t%.0f ms\t%.0f ms\n", h.Name, h.MedianMS, h.MaxMS)
	}
	table.Flush()
	fmt.Fprintf(out, "\nsent      %d (%d of them twice, as a reinstalled PC would)\n", r.Sent, r.SentTwice)
	fmt.Fprintf(out, "arrived   %d (byte for byte, in both %s and %s)\n", r.Arrived, lab.CIMISSQueue, lab.MICAPSQueue)
	fmt.Fprintf(out, "repeated  %d\n", r.Repeated)
}
