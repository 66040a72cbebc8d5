package lab

import (
	"fmt"
	"path/filepath"
	"strings"
)

// ports are where a node or a proxy listens.
type ports struct{ amqp, management int }

// A proxySite is what compose/haproxy-site.cfg says, for nodes on loopback.
type proxySite struct {
	front        ports
	nodes        []ports
	login        string // user:password, for the management API
	certificates string // the ca-file and crt options, where the nodes speak TLS
}

func (s proxySite) config() string {
	var checkTLS, askTLS string
	if s.certificates != "" {
		checkTLS, askTLS = "check-ssl "+s.certificates, "ssl "+s.certificates
	}
	majority := FreePort()
	var b strings.Builder
	fmt.Fprintf(&b, "listen brokers from amqp\n  bind %s\n", Loopback(s.front.amqp))
	fmt.Fprintf(&b, "  default-server agent-check agent-addr 127.0.0.1 agent-port %d\n", majority)
	for i, n := range s.nodes {
		ask := fmt.Sprintf(`agent-send "GET / HTTP/1.0\r\nHost: node%d\r\n\r\n"`, i+1)
		fmt.Fprintf(&b, "  server node%d %s %s %s\n", i+1, Loopback(n.amqp), ask, checkTLS)
	}
	fmt.Fprintf(&b, "listen api from management\n  bind %s\n", Loopback(s.front.management))
	for i, n := range s.nodes {
		fmt.Fprintf(&b, "  server node%d %s track brokers/node%[1]d\n", i+1, Loopback(n.management))
	}
	fmt.Fprintf(&b, "frontend agent from management\n  bind %s\n", Loopback(majority))
	b.WriteString("  mode http\n  default_backend majority\nbackend majority from majority\n")
	fmt.Fprintf(&b, "  http-request set-header Authorization \"Basic %%[str(%s),base64]\"\n", s.login)
	b.WriteString("  use-server %[req.hdr(host)] if TRUE\n")
	for i, n := range s.nodes {
		fmt.Fprintf(&b, "  server node%d %s %s\n", i+1, Loopback(n.management), askTLS)
	}
	return b.String()
}

// start runs HAProxy with the shipped settings and the site's, which it writes into dir.
func (s proxySite) start(dir string) (*Process, error) {
	shared, err := composeFile("haproxy.cfg")
	if err != nil {
		return nil, err
	}
	if err := writeFiles(dir, map[string]string{"1-shared.cfg": shared, "2-site.cfg": s.config()}); err != nil {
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
