package lab

import (
	"context"
	"os"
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

// Run builds the programs, starts brokers and a lab on them, and calls use. It leaves nothing behind.
func Run(ctx context.Context, nodes int, o Options, use func(*Lab) error) error {
	dir, programs, err := Workshop(ctx)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	brokers, err := StartBrokers(dir, ClusterOptions{Nodes: nodes, Splittable: nodes > 1})
	if err != nil {
		return err
	}
	defer brokers.Close()
	l, err := New(dir, programs, brokers.Province.Access, brokers.National.Access, o)
	if err != nil {
		return err
	}
	defer l.Close()
	l.Province.Cluster, l.National.Cluster = brokers.Province, brokers.National
	if err := l.Start(); err != nil {
		return err
	}
	return use(l)
}

// SaveLogs copies the output of the servers, nodes and proxies of a lab that Run started.
func (l *Lab) SaveLogs(dir string) error {
	logs := map[string]string{}
	for _, t := range []*Tier{l.Province, l.National} {
		for _, s := range t.Servers {
			logs[s.Name+".log"] = s.Output()
		}
		for _, n := range t.Cluster.Nodes {
			logs[n.Name+".log"] = n.Output()
		}
		if p := t.Cluster.HAProxy; p != nil {
			logs[p.Name+".log"] = p.Output()
		}
	}
	return writeFiles(dir, logs)
}
