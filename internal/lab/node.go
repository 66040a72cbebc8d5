package lab

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// Node is one RabbitMQ server. Its Access goes straight to it, past any HAProxy.
type Node struct {
	*Process
	Access
	sbin                     string
	amqpPort, managementPort int
	peerPort                 int // where it listens for the other nodes
	epmdPort                 int // where it asks for theirs
}

// nodeConfig keeps a node on loopback and makes the management API's counts follow within a second.
const nodeConfig = `listeners.tcp.1 = 127.0.0.1:%d
management.tcp.ip = 127.0.0.1
management.tcp.port = %d
collect_statistics_interval = 1000
default_user = %s
default_pass = %s
`

// erlangFlags reach every Erlang that a node starts. Schedulers neither spin nor bind to a core, as many nodes share
// few.
const erlangFlags = "+sbwt none +sbwtdcpu none +sbwtdio none +SDcpu 1:1 +SDio 4 -start_epmd false " +
	"-kernel inet_dist_use_interface {127,0,0,1}"

// newNode lays out a node's folder. The shared text is the configuration that its cluster has in common.
func (c *Cluster) newNode(name, shared string) (*Node, error) {
	dir := filepath.Join(c.Dir, name)
	n := &Node{sbin: c.install.sbin, amqpPort: FreePort(), managementPort: FreePort()}
	n.peerPort, n.epmdPort = FreePort(), c.epmdPort
	if c.splittable {
		n.epmdPort = FreePort()
	}
	n.Access = c.access(n.amqpPort, n.managementPort)
	n.Process = &Process{
		Name: erlangName(name),
		Path: filepath.Join(n.sbin, "rabbitmq-server"),
		Log:  filepath.Join(dir, "output.log"),
		Env: []string{
			"HOME=" + dir,
			"PATH=" + c.install.erlang + ":" + os.Getenv("PATH"),
			"LC_ALL=C.UTF-8",
			"ERL_FLAGS=" + erlangFlags,
			"ERL_EPMD_PORT=" + strconv.Itoa(n.epmdPort),
			"ERL_CRASH_DUMP_SECONDS=0",
			"RUNNING_UNDER_SYSTEMD=true", // The script then becomes the server, and signals reach it.
			"RABBITMQ_SCHEDULER_BIND_TYPE=u",
			"RABBITMQ_NODENAME=" + erlangName(name),
			"RABBITMQ_DIST_PORT=" + strconv.Itoa(n.peerPort),
			"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(dir, "absent"),
			"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(dir, "advanced.config"),
			"RABBITMQ_CONFIG_FILE=" + filepath.Join(dir, "rabbitmq.conf"),
			"RABBITMQ_CONFIG_FILES=" + filepath.Join(dir, "conf.d"),
			"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(dir, "enabled_plugins"),
			"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, "data"),
			"RABBITMQ_LOG_BASE=" + filepath.Join(dir, "log"),
		},
	}
	advanced, err := composeFile("advanced.config")
	if err != nil {
		return nil, err
	}
	return n, writeFiles(dir, map[string]string{
		"advanced.config":     advanced,
		".erlang.cookie":      c.secret,
		"enabled_plugins":     "[rabbitmq_management,rabbitmq_shovel,rabbitmq_shovel_management].\n",
		"rabbitmq.conf":       shared,
		"conf.d/1-node.conf":  fmt.Sprintf(nodeConfig, n.amqpPort, n.managementPort, administrator, c.secret),
		"conf.d/2-extra.conf": c.extra + "\n",
	})
}

func erlangName(name string) string { return name + "@localhost" }

// Ready waits until the node serves AMQP and the management API.
func (n *Node) Ready() error { return n.Await(n.answers) }

// Ctl runs rabbitmqctl on the node, as in Ctl("set_vm_memory_high_watermark", "0") to raise a memory alarm.
func (n *Node) Ctl(args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(n.sbin, "rabbitmqctl"), args...)
	cmd.Env = slices.Concat(os.Environ(), n.Env)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("rabbitmqctl %s on %s: %w: %s", args[0], n.Name, err, bytes.TrimSpace(out))
	}
	return string(out), nil
}
