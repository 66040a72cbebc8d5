package lab

import (
	"context"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// Brokers are the broker of each tier.
type Brokers struct{ Province, National *Cluster }

// StartBrokers starts two brokers alike.
func StartBrokers(dir string, o ClusterOptions) (*Brokers, error) {
	b := &Brokers{}
	var starting errgroup.Group
	for name, cluster := range map[string]**Cluster{"province": &b.Province, "national": &b.National} {
		starting.Go(func() (err error) {
			own := o
			own.Name = name
			*cluster, err = StartCluster(filepath.Join(dir, name), own)
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close kills both.
func (b *Brokers) Close() {
	for _, c := range []*Cluster{b.Province, b.National} {
		if c != nil {
			c.Close()
		}
	}
}

// Workshop makes a scratch folder and builds the four programs in it.
func Workshop(ctx context.Context) (dir string, programs Programs, err error) {
	if dir, err = Scratch(); err != nil {
		return "", nil, err
	}
	programs = func(name string) string { return filepath.Join(dir, name) }
	return dir, programs, Build(ctx, dir, "station-client", "provincial-relay", "national-ingest", "metctl")
}
