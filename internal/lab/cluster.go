package lab

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
)

// MaxNodes is the largest cluster that the lab starts.
const MaxNodes = 8

// ClusterOptions describe a broker. The zero value is a lone node of the default version.
type ClusterOptions struct {
	Name    string // what its nodes are called, before their number
	Version Version
	Nodes   int    // so many nodes behind HAProxy; 0 is one node and no HAProxy
	Config  string // more lines of rabbitmq.conf, which win over the lab's
	// Splittable leads the traffic between nodes through this process, so that Isolate can stop it.
	Splittable bool
}

// Cluster is a broker. Its Access goes through HAProxy when there is one.
type Cluster struct {
	Access
	Nodes   []*Node
	HAProxy *Process // nil for a lone node
	Dir     string   // holds all its files

	secret, extra string
	install       installation
	epmd          *Process
	epmdPort      int
	splittable    bool
	network       network
}

// StartCluster starts a broker that keeps its files under dir, and returns when every node serves.
func StartCluster(dir string, o ClusterOptions) (*Cluster, error) {
	if o.Nodes < 0 || o.Nodes > MaxNodes {
		return nil, fmt.Errorf("a cluster has 1 to %d nodes, not %d", MaxNodes, o.Nodes)
	}
	install, err := cmp.Or(o.Version, DefaultVersion()).find()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, secret: rand.Text(), extra: o.Config, install: install, epmdPort: FreePort()}
	c.splittable = o.Splittable
	if err := c.start(cmp.Or(o.Name, "rabbit"), o.Nodes); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(name string, nodes int) error {
	config, err := composeFile("rabbitmq.conf")
	if err != nil {
		return err
	}
	if nodes > 1 {
		config += peers(name, nodes)
	}
	for i := range max(nodes, 1) {
		node, err := c.newNode(name+strconv.Itoa(i+1), config)
		if err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, node)
	}
	c.Access = c.Nodes[0].Access
	if err := c.startPortMapper(name); err != nil {
		return err
	}
	if c.splittable {
		if err := c.network.start(c.Nodes, c.epmdPort); err != nil {
			return err
		}
	}
	if err := c.StartNodes(); err != nil {
		return err
	}
	if nodes == 0 {
		return nil
	}
	return c.startHAProxy(name)
}

func peers(name string, nodes int) string {
	var b strings.Builder
	b.WriteString("cluster_formation.peer_discovery_backend = classic_config\n")
	for i := 1; i <= nodes; i++ {
		fmt.Fprintf(&b, "cluster_formation.classic_config.nodes.%d = %s\n", i, erlangName(name+strconv.Itoa(i)))
	}
	return b.String()
}

// startPortMapper gives the cluster an epmd of its own: the one that Erlang starts is shared, public and never ends.
func (c *Cluster) startPortMapper(name string) error {
	c.epmd = &Process{
		Name: name + " epmd",
		Path: filepath.Join(c.install.erlang, "epmd"),
		Args: []string{"-address", "127.0.0.1", "-port", strconv.Itoa(c.epmdPort)},
		Log:  filepath.Join(c.Dir, name+"-epmd.log"),
	}
	if err := c.epmd.Start(); err != nil {
		return err
	}
	return c.epmd.Await(func() error { return listens(Loopback(c.epmdPort)) })
}

// StartNodes starts every node that is not running, and waits until all serve.
func (c *Cluster) StartNodes() error {
	for _, n := range c.Nodes {
		if n.Running() {
			continue
		}
		if err := n.Start(); err != nil {
			return err
		}
	}
	for _, n := range c.Nodes {
		if err := n.Ready(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) startHAProxy(name string) (err error) {
	front, nodes := ports{FreePort(), FreePort()}, make([]ports, len(c.Nodes))
	for i, n := range c.Nodes {
		nodes[i] = ports{n.amqpPort, n.managementPort}
	}
	c.Access = c.access(front.amqp, front.management)
	site := proxySite{front: front, nodes: nodes, login: administrator + ":" + c.secret}
	c.HAProxy, err = site.start(filepath.Join(c.Dir, name+"-haproxy"))
	if err != nil {
		return err
	}
	return c.HAProxy.Await(c.answers)
}

func (c *Cluster) access(amqpPort, managementPort int) Access {
	login := administrator + ":" + c.secret + "@"
	return Access{
		AMQP:       "amqp://" + login + Loopback(amqpPort) + "/%2F",
		Management: "http://" + login + Loopback(managementPort),
	}
}

// Close kills all that the cluster started. Its files stay.
func (c *Cluster) Close() {
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.network.close()
	for _, p := range []*Process{c.HAProxy, c.epmd} {
		if p != nil {
			p.Kill()
		}
	}
}

func listens(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}
