package lab

import (
	"fmt"
	"path/filepath"
	"strings"
)

// ports are where a node or a proxy listens.
type ports struct{ amqp, management int }

// startHAProxy runs the shipped settings in front of nodes. check is more options for each node's health check.
func startHAProxy(dir string, front ports, nodes []ports, check string) (*Process, error) {
	shared, err := composeFile("haproxy.cfg")
	if err != nil {
		return nil, err
	}
	var site strings.Builder
	fmt.Fprintf(&site, "listen brokers from amqp\n  bind %s\n", Loopback(front.amqp))
	for i, n := range nodes {
		fmt.Fprintf(&site, "  server node%d %s %s\n", i+1, Loopback(n.amqp), check)
	}
	fmt.Fprintf(&site, "listen api from management\n  bind %s\n", Loopback(front.management))
	for i, n := range nodes {
		fmt.Fprintf(&site, "  server node%d %s track brokers/node%[1]d\n", i+1, Loopback(n.management))
	}
	if err := writeFiles(dir, map[string]string{"1-shared.cfg": shared, "2-site.cfg": site.String()}); err != nil {
		return nil, err
	}
	p := &Process{
		Name: filepath.Base(dir),
		Path: "/usr/sbin/haproxy",
		Args: []string{"-db", "-f", dir},
		Log:  dir + ".log",
	}
	if err := p.Start(); err != nil {
		return nil, fmt.Errorf("%w: run scripts/install", err)
	}
	return p, nil
}
