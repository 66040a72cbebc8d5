package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/sim"
)

// Work is what a trial does with its rig. The context ends with the trial.
type Work func(ctx context.Context, r *Rig, seed uint64) ([]Figure, error)

// Trial does the work on a new rig each time.
func (b *Bench) Trial(ctx context.Context, s Setup, work Work) Trial {
	if s.Queues == nil {
		s.Queues = []string{lab.CIMISSQueue, lab.MICAPSQueue}
	}
	return func(seed uint64) (figures []Figure, err error) {
		r := &Rig{setup: s, Checker: sim.NewChecker(s.Queues...)}
		if r.brokers, err = b.Brokers(s.Nodes); err != nil {
			return nil, err
		}
		dir, err := b.Dir()
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		vhost := strings.ToLower(rand.Text())
		province, err := r.brokers.Province.NewVhost(vhost)
		if err != nil {
			return nil, err
		}
		national, err := r.brokers.National.NewVhost(vhost)
		if err != nil {
			return nil, err
		}
		options := s.Options
		if s.Packets != nil {
			shape := *s.Packets
			shape.Seed = seed
			to := map[bool]lab.Access{false: national, true: province}[s.PacketsAtStation]
			if r.packets, err = lab.NewPacketLink(to.AMQP, shape); err != nil {
				return nil, err
			}
			defer r.packets.Close() // It outlasts the virtual hosts, so that their connections can close.
			if !s.PacketsAtStation {
				options.UplinkTo = r.packets.URL
			}
		}
		if r.Lab, err = lab.New(dir, b.Programs, province, national, options); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithCancel(ctx)
		figures, err = work(ctx, r, seed)
		cancel()
		r.Close()
		if err != nil {
			return nil, r.explain(err)
		}
		return figures, errors.Join(lab.Done(province.API().DeleteVhost(vhost)),
			lab.Done(national.API().DeleteVhost(vhost)))
	}
}

// baseline is Trial with a Shovel, an exchange bound straight to the consumers' queues, and no program of metrelay's.
func (b *Bench) baseline(ctx context.Context, s Setup, work Work) Trial {
	s.prefetch = b.Prefetch
	return b.Trial(ctx, s, work)
}

// Against is a case that metrelay and a Shovel both do.
func (b *Bench) Against(ctx context.Context, name string, s Setup, work Work, targets ...Target) Case {
	return Case{
		Name: name, Targets: targets, Metrelay: b.Trial(ctx, s, work),
		BaselineName: fmt.Sprint("Shovel, prefetch ", b.Prefetch), Baseline: b.baseline(ctx, s, work),
	}
}

func (r *Rig) explain(err error) error {
	for _, s := range slices.Concat(r.Province.Servers, r.National.Servers) {
		err = fmt.Errorf("%w\n%s said:\n%s", err, s.Name, s.Tail())
	}
	return err
}
