package lab

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
)

// The requests of epmd's protocol whose answers hold a port, in their third and fourth bytes.
const (
	namesRequest = 110 // epmd's own port, which the node compares with the one that it dialled
	portRequest  = 122 // a node's port
)

// A network carries the traffic between the nodes of a cluster over links that the lab can break.
//
// A node asks epmd for the port of each peer. Here every node has a proxy of its own in front of epmd, which
// answers with the port of a link to that peer.
type network struct {
	links   map[[2]*Node]*Link // by who dials whom
	proxies []net.Listener
}

// start links every node to every other, and puts each node's proxy before the epmd on the given port.
func (w *network) start(nodes []*Node, epmdPort int) error {
	w.links = map[[2]*Node]*Link{}
	for _, from := range nodes {
		detours := map[uint16]uint16{uint16(epmdPort): uint16(from.epmdPort)}
		for _, to := range nodes {
			if to == from {
				continue
			}
			link := NewLink(Shape{})
			w.links[[2]*Node{from, to}] = link
			port, err := strconv.Atoi(mustParse(link.Via("tcp://" + Loopback(to.peerPort))).Port())
			if err != nil {
				return err
			}
			detours[uint16(to.peerPort)] = uint16(port)
		}
		proxy, err := net.Listen("tcp", Loopback(from.epmdPort))
		if err != nil {
			return err
		}
		w.proxies = append(w.proxies, proxy)
		go servePortMapper(proxy, Loopback(epmdPort), detours)
	}
	return nil
}

func (w *network) close() {
	for _, proxy := range w.proxies {
		proxy.Close()
	}
	for _, link := range w.links {
		link.Close()
	}
}

func servePortMapper(proxy net.Listener, epmd string, detours map[uint16]uint16) {
	for {
		client, err := proxy.Accept()
		if err != nil {
			return
		}
		go relayPortMapper(client, epmd, detours)
	}
}

// relayPortMapper passes on one request. If it fails the client sees its connection close, as if epmd had failed.
func relayPortMapper(client net.Conn, epmd string, detours map[uint16]uint16) {
	defer client.Close()
	server, err := net.Dial("tcp", epmd)
	if err != nil {
		return
	}
	defer server.Close()
	var head [3]byte // the request's length and kind
	if _, err := io.ReadFull(io.TeeReader(client, server), head[:]); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close() // A node stays registered for as long as its connection is open.
	}()
	if head[2] != portRequest && head[2] != namesRequest {
		_, _ = io.Copy(client, server)
		return
	}
	answer, _ := io.ReadAll(server)
	if len(answer) >= 4 {
		if detour, ok := detours[binary.BigEndian.Uint16(answer[2:])]; ok {
			binary.BigEndian.PutUint16(answer[2:], detour)
		}
	}
	_, _ = client.Write(answer)
}

// Isolate lets nothing pass between a node and its peers until Heal, and tells neither side. Clients still reach it.
func (c *Cluster) Isolate(n *Node) error {
	if len(c.network.links) == 0 {
		return errors.New("this cluster cannot be split: start it with several nodes and Splittable")
	}
	for ends, link := range c.network.links {
		if slices.Contains(ends[:], n) {
			link.BlackHole()
		}
	}
	return nil
}

// Heal ends a split.
func (c *Cluster) Heal() {
	for _, link := range c.network.links {
		link.Restore()
	}
}
