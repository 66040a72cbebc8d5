package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// largeFaults sends one file, and on its way kills each program and cuts each link.
func largeFaults(ctx context.Context, b *Bench) Case {
	file, line := b.largeFile(sim.NoiseBytes, 2048), lab.Shape{Rate: 200e6, RTT: 10 * time.Millisecond}
	work := func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error) {
		own := lab.NewLink(line)
		defer own.Close()
		t, err := file.prepare(ctx, r, seed, own.Via(r.Province.AMQP))
		if err != nil {
			return nil, err
		}
		peaks := map[string]int64{}
		notePeak := func(p *lab.Process) error {
			usage, err := lab.UsageOf(p.PID())
			peaks[p.Name] = max(peaks[p.Name], usage.PeakMemory)
			return err
		}
		faults := []func() error{cut(own), cut(r.Link)}
		for _, p := range t.programs() {
			faults = append(faults, func() error {
				err := notePeak(p)
				p.Kill()
				return errors.Join(err, p.Start())
			})
		}
		err = t.begin()
		for i := 0; i < len(faults) && err == nil; i++ {
			due := file.size * int64(i+1) / int64(len(faults)+2)
			if !lab.Poll(3*patience, func() bool { return r.Link.Sent() > due }) {
				return nil, fmt.Errorf("the file stopped before fault %d:\n%s", i+1, t.station.Tail())
			}
			err = faults[i]()
		}
		if err == nil {
			_, err = t.await(ctx)
		}
		twice := 100 * float64(max(own.Sent(), r.Link.Sent())-file.size) / float64(file.size)
		figures, highest := []Figure{{"% sent twice", twice}}, int64(0)
		for _, p := range t.programs() {
			err = errors.Join(err, notePeak(p))
			figures, highest = append(figures, megabytes(p.Name+" peak", peaks[p.Name])), max(highest, peaks[p.Name])
		}
		return append(figures, megabytes("highest peak", highest)), err
	}
	return Case{
		Name: fmt.Sprintf("%d MiB, with a kill of each program and a cut of each link", file.size>>20), Long: true,
		Metrelay: b.Trial(ctx, Setup{Options: lab.Options{Link: &line}}, work),
		Targets:  []Target{{Figure: "% sent twice", AtMost: 5}, {Figure: "highest peak MB", AtMost: 150}},
	}
}

func cut(link *lab.Link) func() error {
	return func() error {
		link.Cut()
		time.Sleep(2 * time.Second)
		link.Restore()
		return nil
	}
}
