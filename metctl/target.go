package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/broker"
	"github.com/metrelay/metrelay/internal/management"
	"github.com/metrelay/metrelay/internal/record"
	"github.com/metrelay/metrelay/internal/server"
	"github.com/metrelay/metrelay/internal/settings"
	"github.com/metrelay/metrelay/topology"
)

// A target is the broker and topic that a verb works on. --config takes a server's own settings file.
type target struct {
	management.Access
	topic topology.Topic
}

func targetFlags(more ...cli.Flag) []cli.Flag {
	topic := &cli.StringFlag{Name: "topic", Usage: "the `TOPIC`", DefaultText: "the settings' first, else " + topology.DefaultTopic}
	return slices.Concat(more, []cli.Flag{topic}, settings.Flags(&management.Access{}))
}

func loadTarget(c *cli.Context) (target, error) {
	var file server.Settings
	if path := c.String("config"); path != "" {
		if err := settings.ReadFile(path, &file); err != nil {
			return target{}, err
		}
	}
	if err := settings.Override(c, &file.Access); err != nil {
		return target{}, err
	}
	t := target{Access: file.Access, topic: file.Served()[0]}
	if name := c.String("topic"); name != "" {
		t.topic = topology.Topic{Name: name}
		if i := slices.IndexFunc(file.Topics, func(t topology.Topic) bool { return t.Name == name }); i >= 0 {
			t.topic = file.Topics[i]
		}
	}
	return t, t.topic.Validate()
}

// names are the national tier's; only the queues that a server reads differ in a province.
func (t target) names() topology.Names { return t.topic.Names(topology.National) }

func (t target) endpoint() (broker.Endpoint, error) { return t.Endpoint("metctl") }

func (t target) store() (record.Store, error) {
	api, err := t.Client()
	return record.Store{API: api, Exchange: t.names().State, Control: t.names().Control}, err
}
