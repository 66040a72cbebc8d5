// Package health finds what on a broker will lose or hold up reports. The
// servers' check verb prints it, and the active server watches for it.
package health

import (
	"fmt"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/topology"
)

// A Finding is one thing that is wrong, with its remedy.
type Finding struct {
	Kind    string `json:"kind"` // topology, broker, disk, backlog or replication
	Subject string `json:"subject"`
	Text    string `json:"text"`
	Warning bool   `json:"warning"` // a risk that a centre may choose to run
}

func fault(kind, subject, format string, args ...any) Finding {
	return Finding{Kind: kind, Subject: subject, Text: fmt.Sprintf(format, args...)}
}

func warning(kind, subject, format string, args ...any) Finding {
	f := fault(kind, subject, format, args...)
	f.Warning = true
	return f
}

// A Broker is the part of a broker that a server uses.
type Broker struct {
	API    *rabbithole.Client
	Vhost  string
	Tier   topology.Tier
	Topics []topology.Topic
}

// A survey is one look at a broker.
type survey struct {
	Broker
	live         *topology.Live
	want         *topology.Topology
	nodes        []rabbithole.NodeInfo
	noStatistics bool
	// The policies of live, of want, and the operator policies.
	inForce, wanted, operator topology.Governors
}

func (b Broker) survey() (s survey, err error) {
	s.Broker = b
	if s.live, err = topology.Read(b.API, b.Vhost); err != nil {
		return s, err
	}
	if s.want, err = topology.Describe(b.Tier, b.Topics, s.live); err != nil {
		return s, err
	}
	operator, err := b.API.ListOperatorPolicies()
	if err != nil {
		return s, fmt.Errorf("list the operator policies: %w", err)
	}
	var own []rabbithole.Policy
	for _, p := range operator {
		if p.Vhost == b.Vhost {
			own = append(own, rabbithole.Policy(p))
		}
	}
	s.inForce = topology.NewGovernors(s.live.Policies)
	s.wanted = topology.NewGovernors(s.want.Policies)
	s.operator = topology.NewGovernors(own)
	if s.nodes, err = b.API.ListNodes(); err != nil {
		return s, fmt.Errorf("list the broker's nodes: %w", err)
	}
	s.noStatistics = s.statisticsOff()
	return s, nil
}

// Check returns all that is wrong. It changes nothing.
func (b Broker) Check() ([]Finding, error) {
	s, err := b.survey()
	if err != nil {
		return nil, err
	}
	found := append(s.topologyFindings(), nodeFindings(s.nodes)...)
	found = append(found, hostFindings(s.nodes)...)
	found = append(found, s.statisticsFindings()...)
	queues, err := s.listQueues()
	if err != nil {
		return nil, err
	}
	found = append(found, s.backlogFindings(queues)...)
	if len(s.nodes) > 1 {
		found = append(found, s.replicationFindings(queues)...)
	}
	return append(found, s.unreadFindings(queues)...), nil
}
