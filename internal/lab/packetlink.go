package lab

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

// PacketLink is a wide-area line under the kernel's own TCP. Nothing stands between the two ends' sockets but a router
// that delays packets and drops them, so slow start, resending and back-pressure are real.
//
// Both ends stay on 127.0.0.1. Each sees the other at the far address of a TUN device, and the link hands every
// packet back with its two addresses exchanged, which leaves its checksums valid.
type PacketLink struct {
	URL string // reaches the server over the link

	tun      *os.File
	ports    []int // the server's
	up, down *packetQueue
}

// PacketShape is what a PacketLink is like, in each direction. Its rate must be set, and counts whole IP packets.
type PacketShape struct {
	Shape
	Loss float64 // the share of packets that are lost at random, from 0 to 1
	Seed uint64  // decides which
}

// NewPacketLink leads to the server at a URL on 127.0.0.1, and to any further ports that it listens on.
// It works only after SetUpNamespace.
func NewPacketLink(address string, s PacketShape, further ...int) (*PacketLink, error) {
	u := mustParse(address)
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	if err != nil || s.Rate <= 0 {
		return nil, fmt.Errorf("a packet link needs a port and a rate, not %q and %d", u.Port(), s.Rate)
	}
	// An address of its own, from the range for benchmarks, keeps TCP from using what it learnt on an earlier link.
	id := FreePort()
	peer := [4]byte{198, 18, byte(id >> 8), byte(id)}
	tun, err := openTUN(fmt.Sprint("lab", id), peer)
	if err != nil {
		return nil, err
	}
	u.Host = net.JoinHostPort(net.IP(peer[:]).String(), u.Port())
	l := &PacketLink{URL: u.String(), tun: tun, ports: append(further, int(port))}
	l.up, l.down = newPacketQueue(s, 0), newPacketQueue(s, 1)
	go l.route()
	go l.up.deliver(tun)
	go l.down.deliver(tun)
	return l, nil
}

// Sent is the bytes of TCP payload that have arrived at the server's end. Those that arrived twice count twice.
func (l *PacketLink) Sent() int64 { return l.up.payload.Load() }

// Overflowed counts the packets for the server that found the queue full.
func (l *PacketLink) Overflowed() int64 { return l.up.overflowed.Load() }

// Close ends the link for good, and tells neither end.
func (l *PacketLink) Close() { l.tun.Close() }

func (l *PacketLink) route() {
	defer close(l.up.onTheWay)
	defer close(l.down.onTheWay)
	buf := make([]byte, maxPacket)
	for {
		n, err := l.tun.Read(buf)
		if err != nil {
			return
		}
		p := ipPacket(bytes.Clone(buf[:n]))
		if !p.isTCP() {
			continue
		}
		p.swapAddresses()
		if slices.Contains(l.ports, int(p.destinationPort())) {
			l.up.add(p)
		} else {
			l.down.add(p)
		}
	}
}

// packetQueue is one direction of a PacketLink: a drop-tail queue, a line of some rate, and the way to the far end.
type packetQueue struct {
	shape    PacketShape
	random   *rand.Rand
	free     time.Time // when all that is queued will have left
	onTheWay chan packet

	payload, overflowed atomic.Int64
}

func newPacketQueue(s PacketShape, direction uint64) *packetQueue {
	const smallest = 40 // bytes in a packet
	most := int((s.buffer()+s.RTT).Seconds()*float64(s.Rate)/8/smallest) + 1
	return &packetQueue{shape: s, random: rand.New(rand.NewPCG(s.Seed, direction)), onTheWay: make(chan packet, most)}
}

func (q *packetQueue) add(p ipPacket) {
	now := time.Now()
	if q.free.Before(now) {
		q.free = now
	}
	left := q.free.Add(q.shape.transmit(len(p)))
	if left.Sub(now) > q.shape.buffer() {
		q.overflowed.Add(1)
		return
	}
	q.free = left // A packet that is lost on the line has still taken its time there.
	if q.random.Float64() >= q.shape.Loss {
		q.onTheWay <- packet{p, left.Add(q.shape.RTT / 2)}
	}
}

func (q *packetQueue) deliver(tun *os.File) {
	for p := range q.onTheWay {
		time.Sleep(time.Until(p.arrival))
		q.payload.Add(int64(ipPacket(p.data).payloadSize()))
		_, _ = tun.Write(p.data) // It fails only once the link is closed.
	}
}

// ipPacket is a whole packet, as the kernel made it.
type ipPacket []byte

func (p ipPacket) isTCP() bool { return p[0]>>4 == 4 && p[9] == syscall.IPPROTO_TCP }

func (p ipPacket) segment() []byte { return p[4*(p[0]&0xf):] }

func (p ipPacket) destinationPort() uint16 { return binary.BigEndian.Uint16(p.segment()[2:]) }

func (p ipPacket) payloadSize() int { return len(p.segment()) - 4*int(p.segment()[12]>>4) }

func (p ipPacket) swapAddresses() {
	source := [4]byte(p[12:16])
	copy(p[12:16], p[16:20])
	copy(p[16:20], source[:])
}
