package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/admin/enrol"
	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/report/stationlist"
	"github.com/metrelay/metrelay/topology"
)

func enrolCommand() *cli.Command {
	verb := func(role topology.Role, args, usage, example string, flags ...cli.Flag) *cli.Command {
		return &cli.Command{
			Name: string(role), ArgsUsage: args, Usage: usage,
			Description: "Example:\n\n   metctl enrol " + string(role) + " " + example,
			Flags: topicsFlags(append(
				slices.Clone(flags),
				&cli.StringFlag{
					Name:        "address",
					Usage:       "the broker's `URL` as the holder reaches it",
					DefaultText: "that of --broker",
				},
				&cli.StringFlag{Name: "out", Usage: "write NAME.toml into this `DIR`", Value: ".", TakesFile: true},
				command.JSONFlag(),
			)...),
			Action: func(c *cli.Context) error { return enrolAccounts(c, role) },
		}
	}
	senders := []cli.Flag{
		&cli.StringFlag{
			Name:        "centre",
			Usage:       "the sender's `CENTRE`",
			DefaultText: "that of the list, else of the settings",
		},
		&cli.StringSliceFlag{
			Name:        "watch",
			Usage:       "a `FOLDER` for the sender's agent to watch; repeatable",
			DefaultText: "asked at the station",
		},
		&cli.StringFlag{Name: "list", Usage: "take the stations from this CSV or Excel `FILE`", TakesFile: true},
		&cli.StringFlag{Name: "encoding", Usage: "the list's `ENCODING`, such as gbk", DefaultText: "detected"},
	}
	agents := append(slices.Clone(senders),
		&cli.StringSliceFlag{Name: "station", Usage: "a `STATION` that it may send for; repeatable"})
	const province, national = " --config provincial-relay.toml", " --config national-ingest.toml"
	return &cli.Command{
		Name:  "enrol",
		Usage: "make an account that can do only its job, and a settings file for its holder",
		Description: "Enrolling again replaces the secret, as for a new PC. Example:\n\n" +
			"   metctl enrol station 58847 --address amqp://mq.example" + province,
		Subcommands: []*cli.Command{
			verb(topology.RoleStation, "STATION...", "publishes as itself; an account for each station named or listed",
				"58847"+province, senders...),
			verb(topology.RoleGateway, "NAME", "publishes for the stations given to it",
				"fuzhou --list regional.csv"+province, agents...),
			verb(topology.RoleProcessor, "NAME",
				"reads the processor's queue, and publishes for its stations to another topic",
				"mdos --list stations.csv --topic OBS --topic OBS_PQC"+province, agents...),
			verb(topology.RoleProvince, "CENTRE...", "a province's uplink, on the national broker", "BEFZ"+national),
			verb(topology.RoleConsumer, "SUBSCRIPTION...", "reads the queue of its subscription", "CIMISS"+national),
		},
	}
}

type enrolled struct {
	Name string `json:"name"`
	File string `json:"file"`
}

func enrolAccounts(c *cli.Context, role topology.Role) error {
	s, err := loadTopics(c)
	if err != nil {
		return err
	}
	accounts, err := accountsOf(c, role, cmp.Or(c.String("centre"), s.Centre))
	if err != nil {
		return err
	}
	way, err := wayOf(c, s)
	if err != nil {
		return err
	}
	office, err := recordAccounts(c, s, accounts)
	if err != nil {
		return err
	}
	done, err := issue(c, office, accounts, way)
	if err != nil {
		return err
	}
	if host := way.Broker[0].Reveal().Hostname(); host == "localhost" || strings.HasPrefix(host, "127.") {
		fmt.Fprintf(c.App.ErrWriter,
			"The files name the broker as %s. For use on another machine, enrol again with --address.\n", host)
	}
	if c.Bool("json") {
		return command.PrintJSON(c, done)
	}
	return nil
}

// issue works on several accounts at once, since each takes five calls to the broker. It names each as it is done.
func issue(c *cli.Context, office enrol.Office, accounts []topology.Account, way enrol.Way) ([]enrolled, error) {
	done := make([]enrolled, len(accounts))
	group, ctx := errgroup.WithContext(c.Context)
	group.SetLimit(8)
	for i, a := range accounts {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			path, err := office.Issue(a, way, c.String("out"))
			if done[i] = (enrolled{a.Name, path}); err == nil && !c.Bool("json") {
				fmt.Fprintf(c.App.Writer, "enrolled the %s %s: hand over %s\n", a.Role, a.Name, path)
			}
			return err
		})
	}
	return done, group.Wait()
}

// recordAccounts returns once the running servers hold the accounts to their stations.
func recordAccounts(c *cli.Context, s config.Settings, accounts []topology.Account) (office enrol.Office, err error) {
	endpoint, err := s.Endpoint("metctl")
	if err != nil {
		return office, err
	}
	if office.API, err = s.Client(); err != nil {
		return office, err
	}
	office.Endpoint, office.Topics = endpoint, s.Topics
	if err := office.Record(accounts); err != nil {
		return office, err
	}
	for _, store := range office.Stores() {
		if _, err := store.Announce(c.Context, endpoint); err != nil {
			return office, err
		}
	}
	return office, nil
}

func wayOf(c *cli.Context, s config.Settings) (enrol.Way, error) {
	way := enrol.Way{Broker: s.Broker, CA: s.TLS.CA, Watch: c.StringSlice("watch")}
	if c.IsSet("address") {
		if err := way.Broker.UnmarshalText([]byte(c.String("address"))); err != nil {
			return way, fmt.Errorf("--address: %w", err)
		}
	}
	if way.CA == "" || strings.HasPrefix(way.CA, "-----BEGIN") {
		way.CA = enrol.Certificates([]byte(way.CA))
		return way, nil
	}
	pem, err := os.ReadFile(way.CA)
	way.CA = enrol.Certificates(pem)
	return way, err
}

func accountsOf(c *cli.Context, role topology.Role, centre string) (accounts []topology.Account, err error) {
	var list *stationlist.List
	if path := c.String("list"); path != "" {
		if list, err = stationlist.Read(path, c.String("encoding")); err != nil {
			return nil, err
		}
	}
	if role == topology.RoleProvince || role == topology.RoleConsumer {
		centre = ""
	}
	given := c.StringSlice("station")
	for _, station := range list.All() {
		if role != topology.RoleStation {
			given = append(given, station.ID)
		} else if station.Via == "" && !slices.Contains(c.Args().Slice(), station.ID) {
			// The others report through a gateway.
			accounts = append(accounts, topology.Account{
				Name:   station.ID,
				Role:   role,
				Centre: cmp.Or(c.String("centre"), station.Centre, centre),
			})
		}
	}
	// Twice at once would leave the wrong secret in its file.
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.Args().Slice()))) {
		accounts = append(accounts, topology.Account{Name: name, Role: role, Centre: centre, Stations: given})
	}
	if len(accounts) == 0 {
		return nil, errors.New("name whom to enrol; see " + c.Command.HelpName + " --help")
	}
	return accounts, nil
}
