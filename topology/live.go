package topology

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/rabbit/management"
)

// A Version is a release of RabbitMQ.
type Version struct{ Major, Minor int }

// ParseVersion reads 4.2 or 3.10.8.
func ParseVersion(text string) (v Version, err error) {
	if _, err := fmt.Sscanf(text, "%d.%d", &v.Major, &v.Minor); err != nil {
		return v, fmt.Errorf("%q is not a RabbitMQ version such as 4.2", text)
	}
	return v, nil
}

// AtLeast reports whether v is the given release or a later one.
func (v Version) AtLeast(major, minor int) bool {
	return v.Major > major || v.Major == major && v.Minor >= minor
}

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Live is a virtual host as it stands. With only Vhost and Version set, it is one that is yet to be made.
type Live struct {
	Vhost   string
	Version Version
	Topology
	info *rabbithole.VhostInfo // nil if the virtual host does not exist
}

// Read fetches a virtual host through the management API.
func Read(api *rabbithole.Client, vhost string) (*Live, error) {
	l, err := backoff.Retry(context.Background(), func() (*Live, error) {
		l := &Live{Vhost: vhost}
		err := l.read(api)
		if !mayBeStarting(err) {
			err = backoff.Permanent(err)
		}
		return l, err
	}, backoff.WithMaxElapsedTime(10*time.Second))
	if err != nil {
		return nil, (&management.Client{Client: api}).Explain(fmt.Sprintf("read the virtual host %q", vhost), err)
	}
	return l, nil
}

// mayBeStarting reports whether an error is one that a node gives just after its start: status 500, or an empty
// array in place of the states of a virtual host's nodes.
func mayBeStarting(err error) bool {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return strings.HasSuffix(mismatch.Field, "cluster_state")
	}
	refusal, _ := errors.AsType[rabbithole.ErrorResponse](err)
	return refusal.StatusCode >= http.StatusInternalServerError
}

func (l *Live) read(api *rabbithole.Client) error {
	overview, err := api.Overview()
	if err != nil {
		return err
	}
	if l.Version, err = ParseVersion(overview.RabbitMQVersion); err != nil {
		return err
	}
	l.info, err = api.GetVhost(l.Vhost)
	if management.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	l.QuorumByDefault = l.info.DefaultQueueType == Quorum
	if l.Queues, err = api.ListQueuesWithParametersIn(l.Vhost, url.Values{"disable_stats": {"true"}}); err != nil {
		return err
	}
	if l.Exchanges, err = api.ListExchangesIn(l.Vhost); err != nil {
		return err
	}
	if l.Policies, err = api.ListPoliciesIn(l.Vhost); err != nil {
		return err
	}
	l.Bindings, err = api.ListBindingsIn(l.Vhost)
	return err
}

func (l *Live) hasStreams() error {
	if l.Version.AtLeast(3, 9) {
		return nil
	}
	return fmt.Errorf("RabbitMQ %s is too old: the journal is a stream, which needs 3.9 or later. "+
		"Run metrelay on a new broker, and feed that from this one by a Shovel; see docs/adoption.md", l.Version)
}

// redeclarable is the best type of queue that a consumer can declare again with no arguments.
// Making quorum the default would turn away the consumers of any classic queue already there.
func (l *Live) redeclarable() string {
	hasClassic := slices.ContainsFunc(l.Queues, func(q rabbithole.QueueInfo) bool {
		return q.Type == Classic && q.Durable && !q.Exclusive && !bool(q.AutoDelete)
	})
	if l.Version.AtLeast(4, 0) && (l.QuorumByDefault || !hasClassic) {
		return Quorum
	}
	return Classic
}

// adopted reports whether the topic's exchange feeds a consumer directly.
func (l *Live) adopted(n Names) bool {
	return slices.ContainsFunc(l.Bindings, func(b rabbithole.BindingInfo) bool {
		return b.Source == n.Exchange && b.Destination != n.Intake && b.Destination != n.Pieces
	})
}

// fedByOthers reports whether anything but dispatch feeds a queue. A limit on it would make the broker refuse senders.
func (l *Live) fedByOthers(n Names, queue string) bool {
	return slices.ContainsFunc(l.Bindings, func(b rabbithole.BindingInfo) bool {
		return b.Destination == queue && b.DestinationType == "queue" && b.Source != "" && !n.IsOut(b.Source)
	})
}
