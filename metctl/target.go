package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/internal/rabbit/record"
	"github.com/metrelay/metrelay/topology"
)

// A target is the broker and topic that a verb works on. --config takes a server's own settings file.
type target struct {
	management.Access
	topic topology.Topic
}

func targetFlags(more ...cli.Flag) []cli.Flag {
	topic := &cli.StringFlag{
		Name:        "topic",
		Usage:       "the `TOPIC`",
		DefaultText: "the settings' first, else " + topology.DefaultTopic,
	}
	return slices.Concat(more, []cli.Flag{topic}, settings.Flags(&management.Access{}))
}

func loadTarget(c *cli.Context) (target, error) {
	file, err := loadSettings(c)
	if err != nil {
		return target{}, err
	}
	t := target{Access: file.Access, topic: file.Served()[0]}
	if name := c.String("topic"); name != "" {
		t.topic = topicOf(file, name)
	}
	return t, t.topic.Validate()
}

func loadSettings(c *cli.Context) (file config.Settings, err error) {
	if path := c.String("config"); path != "" {
		if err := settings.ReadFile(path, &file); err != nil {
			return file, err
		}
	}
	err = settings.Override(c, &file.Access)
	return file, err
}

// topicOf returns a topic as the settings give it, or with the default names.
func topicOf(file config.Settings, name string) topology.Topic {
	if i := slices.IndexFunc(file.Topics, func(t topology.Topic) bool { return t.Name == name }); i >= 0 {
		return file.Topics[i]
	}
	return topology.Topic{Name: name}
}

// names are the national tier's; only the queues that a server reads differ in a province.
func (t target) names() topology.Names { return t.topic.Names(topology.National) }

func (t target) endpoint() (broker.Endpoint, error) { return t.Endpoint("metctl") }

func (t target) store() (record.Store, error) {
	endpoint, err := t.endpoint()
	if err != nil {
		return record.Store{}, err
	}
	api, err := t.Client()
	return record.Store{API: api, Endpoint: endpoint, Exchange: t.names().State, Control: t.names().Control}, err
}
