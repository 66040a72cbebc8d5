package enrol

import (
	"errors"
	"fmt"
	"regexp"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// rights are all that an account may do in the virtual host.
type rights struct {
	publish []string // topic exchanges
	keys    string   // the routing keys that it may use on them
	consume []string // queues
	declare []string // those of the queues that it may declare again, as older consumers do
}

func (r rights) permissions() rabbithole.Permissions {
	// RabbitMQ calls the default exchange amq.default here, so an empty list matches nothing.
	return rabbithole.Permissions{
		Configure: topology.Exactly(r.declare...),
		Write:     topology.Exactly(r.publish...),
		Read:      topology.Exactly(r.consume...),
	}
}

func (o Office) rights(a topology.Account) (r rights, err error) {
	r.keys = senderKeys + regexp.QuoteMeta(a.Name) + `(\.|$)`
	for _, topic := range o.Topics {
		n := topic.Names(topology.Province)
		switch {
		case a.Role == topology.RoleProvince:
			n = topic.Names(topology.National)
			r.publish = append(r.publish, n.Bundles)
			r.consume = append(r.consume, n.Down(a.Name), n.Down(a.Name)+topology.PiecesSuffix)
			r.keys = `^[BW]\.` + regexp.QuoteMeta(a.Name) + `(\.backlog)?$`
		case a.Role == topology.RoleConsumer:
			subscriptions, err := record.Load[topology.Subscription](o.store(topic), topology.SubscriptionKind)
			if err != nil {
				return r, err
			}
			if queue := subscriptions[a.Name].Queue; queue != "" {
				r.consume, r.declare = append(r.consume, queue), append(r.declare, queue)
			}
		case a.Role == topology.RoleProcessor && n.Processor != "": // What it published here would come back to it.
			r.consume, r.declare = append(r.consume, n.Processor), append(r.declare, n.Processor)
		default:
			r.publish = append(r.publish, n.Exchange)
		}
	}
	switch {
	case a.Role == topology.RoleConsumer && len(r.consume) == 0:
		return r, fmt.Errorf("no subscription %s has a queue: make it first, with metctl subscribe %[1]s", a.Name)
	case a.Role == topology.RoleProcessor && (len(r.consume) == 0 || len(r.publish) == 0):
		return r, errors.New("a processor reads one topic and publishes to another: give both, " +
			"as in --topic OBS --topic OBS_PQC")
	}
	return r, nil
}
