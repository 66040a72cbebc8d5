package lab_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// inNamespace is true in a network namespace. Outside, it runs the test again in one, and is false.
func inNamespace(t *testing.T) bool {
	t.Helper()
	t.Parallel()
	if lab.InNamespace() {
		_, err := lab.SetUpNamespace("reno") // Every kernel allows it, and it takes any loss for congestion.
		labtest.Must(t, err)
		return true
	}
	tun, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0)
	if err != nil {
		labtest.SkipOutsideCI(t, err.Error())
	}
	tun.Close()
	var out bytes.Buffer
	err = lab.RunInNamespace(t.Context(), &out, &out, "-test.v", "-test.run=^"+t.Name()+"$")
	if errors.Is(err, lab.ErrNoNamespace) {
		labtest.SkipOutsideCI(t, err.Error())
	}
	t.Log(out.String())
	labtest.Must(t, err)
	return false
}

// connectOver returns a new link and both ends of a connection over it.
func connectOver(t *testing.T, s lab.PacketShape) (link *lab.PacketLink, near, far net.Conn) {
	t.Helper()
	server, err := net.Listen("tcp", lab.Loopback(0))
	labtest.Must(t, err)
	defer server.Close()
	link, err = lab.NewPacketLink("tcp://"+server.Addr().String(), s)
	labtest.Must(t, err)
	t.Cleanup(link.Close)
	near, err = net.DialTimeout("tcp", strings.TrimPrefix(link.URL, "tcp://"), labtest.Patience)
	labtest.Must(t, err)
	far, err = server.Accept()
	labtest.Must(t, err)
	t.Cleanup(func() { near.Close(); far.Close() })
	return link, near, far
}

// transfer returns the rate, in bits a second, at which one connection moves 500 kB.
func transfer(t *testing.T, s lab.PacketShape) (*lab.PacketLink, float64) {
	t.Helper()
	const size = 500_000
	link, near, far := connectOver(t, s)
	began := time.Now()
	_ = far.SetDeadline(began.Add(labtest.Patience))
	go func() { _, _ = near.Write(make([]byte, size)) }() // A failure shows at the reader.
	_, err := io.ReadFull(far, make([]byte, size))
	labtest.Must(t, err)
	rate := 8 * size / time.Since(began).Seconds()
	t.Logf("%.0f kbit/s with a loss of %g; %d packets found the queue full", rate/1000, s.Loss, link.Overflowed())
	if link.Sent() < size {
		t.Errorf("counted %d bytes of %d", link.Sent(), size)
	}
	return link, rate
}

func TestPacketLinkKeepsItsRateAndLossSlowsTCP(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	shape := lab.PacketShape{Shape: lab.Shape{Rate: 2e6, RTT: 40 * time.Millisecond}, Seed: 1}
	link, clean := transfer(t, shape)
	if clean > 2e6 || clean < 1.4e6 {
		t.Errorf("a link of 2 Mbit/s carried %.0f bit/s", clean)
	}
	if link.Overflowed() == 0 {
		t.Error("slow start did not fill the queue")
	}
	shape.Loss = 0.08
	if _, lossy := transfer(t, shape); lossy > 0.7*clean {
		t.Errorf("%.0f bit/s with loss, and %.0f without", lossy, clean)
	}
}

func TestPacketLinkKeepsItsRoundTrip(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	const rtt = 200 * time.Millisecond
	_, near, far := connectOver(t, lab.PacketShape{Shape: lab.Shape{Rate: 2e6, RTT: rtt}})
	go func() { _, _ = io.Copy(far, far) }()
	least := time.Hour
	for range 5 {
		began := time.Now()
		labtest.Must(t, echo(near, 1, labtest.Patience))
		least = min(least, time.Since(began))
	}
	t.Log("the round trip is", least)
	if least < rtt || least > rtt*5/4 {
		t.Errorf("the round trip is %s, want %s", least, rtt)
	}
}
