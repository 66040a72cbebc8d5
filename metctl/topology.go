package main

import (
	"cmp"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/admin/enrol"
	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/management"
	"github.com/metrelay/metrelay/topology"
)

func topologyCommand() *cli.Command {
	const example = " --tier province --management http://admin:password@localhost:15672"
	tier := func() cli.Flag { return &cli.StringFlag{Name: "tier", Usage: "province or national"} }
	return &cli.Command{
		Name:        "topology",
		Usage:       "show, create or export the exchanges, queues, bindings and policies",
		Description: "Example:\n\n   metctl topology apply" + example,
		Subcommands: []*cli.Command{{
			Name:        "plan",
			Usage:       "show what apply would do; exit with 1 on a conflict",
			Description: "Example:\n\n   metctl topology plan" + example,
			Flags:       topicsFlags(tier(), command.JSONFlag()),
			Action:      func(c *cli.Context) error { return planTopology(c, false) },
		}, {
			Name:        "apply",
			Usage:       "create what is missing; it deletes nothing, and can be repeated",
			Description: "Example:\n\n   metctl topology apply" + example + " --topic OBS --topic OBS_PQC",
			Flags:       topicsFlags(tier(), command.JSONFlag()),
			Action:      func(c *cli.Context) error { return planTopology(c, true) },
		}, {
			Name:        "export",
			Usage:       "print a RabbitMQ definitions file for an empty virtual host",
			Description: "Example:\n\n   metctl topology export --tier national --rabbitmq 3.10 > definitions.json",
			Flags: topicsFlags(tier(), command.JSONFlag(), &cli.StringFlag{
				Name:        "rabbitmq",
				Usage:       "the broker's `VERSION`",
				DefaultText: "the broker's if one is set, else 4.2",
			}),
			Action: exportTopology,
		}},
	}
}

// topicsFlags are for a verb that works on several topics at once.
func topicsFlags(more ...cli.Flag) []cli.Flag {
	topics := &cli.StringSliceFlag{
		Name:        "topic",
		Usage:       "a `TOPIC`; repeatable",
		DefaultText: "all of the settings, else " + topology.DefaultTopic,
	}
	return slices.Concat(more, []cli.Flag{topics}, settings.Flags(&management.Access{}))
}

// loadTopics returns a server's settings, with the topics that the flags name.
func loadTopics(c *cli.Context) (s config.Settings, err error) {
	if s, err = loadSettings(c); err != nil {
		return s, err
	}
	var named []topology.Topic
	for _, name := range c.StringSlice("topic") {
		named = append(named, topicOf(s, name))
	}
	if s.Topics = s.Served(); len(named) > 0 {
		s.Topics = named
	}
	return s, nil
}

func loadTier(c *cli.Context) (s config.Settings, err error) {
	if c.NArg() > 0 || !c.IsSet("tier") {
		return s, cli.Exit("give --tier province or --tier national, and name topics by --topic", 2)
	}
	if s, err = loadTopics(c); err != nil {
		return s, err
	}
	s.Tier, err = topology.ParseTier(c.String("tier"))
	return s, err
}

func planTopology(c *cli.Context, apply bool) error {
	s, err := loadTier(c)
	if err != nil {
		return err
	}
	api, err := s.Client()
	if err != nil {
		return err
	}
	plan, err := topology.PlanFor(api.Client, api.VHost, s.Tier, s.Topics)
	if err == nil && apply {
		err = plan.Apply(api.Client)
	}
	if err == nil && apply {
		err = enrol.AllowPieces(api)
	}
	if err != nil {
		return err
	}
	if c.Bool("json") {
		err = command.PrintJSON(c, plan)
	} else {
		plan.Print(c.App.Writer)
	}
	if len(plan.Conflicts) > 0 {
		return cli.Exit("", 1)
	}
	return err
}

func exportTopology(c *cli.Context) error {
	s, err := loadTier(c)
	if err != nil {
		return err
	}
	empty, version := &topology.Live{Vhost: "/"}, c.String("rabbitmq")
	if len(s.Broker) > 0 || len(s.Management) > 0 {
		api, err := s.Client()
		if err != nil {
			return err
		}
		if empty.Vhost = api.VHost; version == "" {
			overview, err := api.Overview()
			if err != nil {
				return api.Explain("ask for the broker's version", err)
			}
			version = overview.RabbitMQVersion
		}
	}
	if empty.Version, err = topology.ParseVersion(cmp.Or(version, "4.2")); err != nil {
		return err
	}
	want, err := topology.Describe(s.Tier, s.Topics, empty)
	if err != nil {
		return err
	}
	return want.Export(c.App.Writer, empty.Vhost)
}
