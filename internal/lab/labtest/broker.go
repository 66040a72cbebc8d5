// Package labtest gives a test real brokers, links and programs, and clears them away when it ends.
//
// Tests share one broker of each version and get a virtual host each. scripts/test starts those brokers once for all
// packages; under a plain go test, each package starts its own on first use.
package labtest

import (
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/internal/lab"
)

//nolint:gochecknoglobals // What all tests of a package share has nowhere else to live.
var (
	scratch = sync.OnceValues(lab.Scratch)
	brokers = map[lab.Version]func() (lab.Access, error){
		lab.Current: sharedBroker(lab.Current),
		lab.Debian:  sharedBroker(lab.Debian),
	}
)

func sharedBroker(v lab.Version) func() (lab.Access, error) {
	return sync.OnceValues(func() (lab.Access, error) {
		if amqpURL, management, ok := strings.Cut(os.Getenv(v.Variable()), ","); ok {
			return lab.Access{AMQP: amqpURL, Management: management}, nil
		}
		dir, err := scratch()
		if err != nil {
			return lab.Access{}, err
		}
		c, err := lab.StartCluster(dir+"/"+string(v), lab.ClusterOptions{Version: v})
		if err != nil {
			return lab.Access{}, err
		}
		return c.Access, nil
	})
}

// Vhost is an empty virtual host on the shared broker of the default version. Accounts and alarms belong to the whole
// broker: give accounts a Unique name, and raise alarms on a Cluster.
func Vhost(t testing.TB) lab.Access {
	t.Helper()
	return VhostOn(t, lab.DefaultVersion())
}

// VhostOn is Vhost on a given version.
func VhostOn(t testing.TB, v lab.Version) lab.Access {
	t.Helper()
	shared, known := brokers[v]
	if !known {
		t.Fatalf("LAB_RABBITMQ is %q: use %s or %s", v, lab.Current, lab.Debian)
	}
	broker, err := shared()
	Must(t, err)
	vhost, err := broker.NewVhost(Unique("test"))
	Must(t, err)
	t.Cleanup(func() {
		if err := lab.Done(broker.API().DeleteVhost(vhost.Vhost())); err != nil {
			t.Logf("delete virtual host %s: %v", vhost.Vhost(), err)
		}
	})
	return vhost
}

// EachVersion runs a test in parallel on a virtual host of each installed broker.
func EachVersion(t *testing.T, test func(t *testing.T, vhost lab.Access)) {
	t.Helper()
	for _, v := range lab.Installed() {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			test(t, VhostOn(t, v))
		})
	}
}

// Cluster starts a broker for this test alone, to kill, freeze or configure. Each node costs seconds.
func Cluster(t testing.TB, o lab.ClusterOptions) *lab.Cluster {
	t.Helper()
	c, err := lab.StartCluster(t.TempDir(), o)
	Must(t, err)
	t.Cleanup(c.Close)
	return c
}

// Channel is a plain AMQP channel, on a connection of its own.
func Channel(t testing.TB, url string) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(url)
	Must(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	Must(t, err)
	return ch
}

// Link is a line of the given shape. Pass URLs through its Via.
func Link(t testing.TB, s lab.Shape) *lab.Link {
	l := lab.NewLink(s)
	t.Cleanup(l.Close)
	return l
}

// Unique is the prefix with a random ending.
func Unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }
