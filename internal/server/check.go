package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/monitor/health"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/topology"
)

func checkCommand(tier topology.Tier) *cli.Command {
	name := config.Program(tier)
	return &cli.Command{
		Name:  "check",
		Usage: "find what in the settings or on the broker will lose or hold up reports",
		Description: "It changes nothing, and exits with 1 if it finds a fault; a warning alone gives 0. " +
			"Example:\n\n   " +
			name + " check --config " + name + ".toml",
		Flags: append(flags(tier), command.JSONFlag()),
		Action: func(c *cli.Context) error {
			settings, err := load(c, tier)
			if err != nil {
				return err
			}
			s, err := newServer(settings, zerolog.Nop())
			if err != nil {
				return err
			}
			return report(c, s.check(c.Context))
		},
	}
}

func (s *server) check(ctx context.Context) []health.Finding {
	found := []health.Finding{}
	failed := func(kind, subject string, err error) {
		if err != nil {
			found = append(found, health.Finding{Kind: kind, Subject: subject, Text: err.Error()})
		}
	}
	conn, err := s.endpoint.Dial(ctx)
	if failed("broker", "amqp", err); err == nil {
		found = append(found, health.Broker{Tier: s.Tier, Topics: s.Served()}.Overlap(conn)...)
		conn.Close()
	}
	more, err := health.Broker{API: s.api.Client, Vhost: s.api.VHost, Tier: s.Tier, Topics: s.Served()}.Check()
	failed("broker", "management", err)
	for _, t := range s.Served() {
		if t.Names(s.Tier).Uplink != "" {
			failed("uplink", t.Name, s.Uplink.Probe(ctx, t.Name))
		}
	}
	return slices.Concat(found, accountFindings(s.Settings), more)
}

// accountFindings finds an uplink account that is named for another centre. Its login works, but if it
// was enrolled the national broker refuses every bundle.
func accountFindings(s config.Settings) []health.Finding {
	for _, address := range slices.Concat(s.Uplink.Broker, s.Uplink.Backup) {
		if user := address.Reveal().User.Username(); envelope.IsCentre(user) && user != s.Centre {
			return []health.Finding{{Kind: "uplink", Subject: user, Warning: true, Text: fmt.Sprintf(
				"the centre is %s, but the uplink's account is %s: an enrolled province may send only as itself, "+
					"so correct centre or uplink.broker",
				s.Centre,
				user,
			)}}
		}
	}
	return nil
}

func report(c *cli.Context, found []health.Finding) (verdict error) {
	sound := !slices.ContainsFunc(found, func(f health.Finding) bool { return !f.Warning })
	if !sound {
		verdict = cli.Exit("", 1)
	}
	if c.Bool("json") {
		if err := command.PrintJSON(c, struct {
			OK       bool             `json:"ok"`
			Findings []health.Finding `json:"findings"`
		}{sound, found}); err != nil {
			return err
		}
		return verdict
	}
	for _, f := range found {
		label := "fault:  "
		if f.Warning {
			label = "warning:"
		}
		fmt.Fprintln(c.App.Writer, label, f.Text)
	}
	if sound {
		fmt.Fprintln(c.App.Writer, "No fault found.")
	}
	return verdict
}
