package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/settings"
)

// remoteSettings name the server that a verb asks.
type remoteSettings struct {
	Server settings.URL `toml:"server" help:"the relay's or the ingest's HTTP address, as http://user:password@host:8640"`
	TLS    settings.TLS `toml:"tls"`
}

// A remote is a server, and the verb's flags as the parameters of its API.
type remote struct {
	*api.Client
	query url.Values
}

func remoteFlags(more ...cli.Flag) []cli.Flag {
	common := []cli.Flag{
		&cli.StringFlag{Name: "topic", Usage: "the `TOPIC`, where the server has several"},
		command.JSONFlag(),
	}
	return slices.Concat(settings.Flags(&remoteSettings{})[1:], more, common) // The first is --config.
}

func zoneFlag() cli.Flag {
	return &cli.StringFlag{
		Name:        "zone",
		Usage:       "the `ZONE` of a time that names none: utc or beijing",
		DefaultText: "utc",
		EnvVars:     []string{"METRELAY_ZONE"},
	}
}

func periodFlags(defaultFrom string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name:        "from",
			Usage:       "the first `TIME`: RFC 3339, \"2027-01-02 08:00\", 2027010208, yesterday, or 3h (ago)",
			DefaultText: defaultFrom,
		},
		&cli.StringFlag{Name: "to", Usage: "the last `TIME`; a date includes its whole day", DefaultText: "now"},
	}
}

func selectionFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "centre", Usage: "only this `CENTRE`"},
		&cli.StringFlag{Name: "station", Usage: "only this `STATION`"},
		&cli.StringFlag{Name: "code", Usage: "only this data `CODE`"},
		&cli.StringFlag{Name: "out", Usage: "write a .csv or .xlsx `FILE`", TakesFile: true},
	}
}

// loadRemote passes on --topic, and the named flags where they are set.
func loadRemote(c *cli.Context, parameters ...string) (remote, error) {
	var s remoteSettings
	if err := settings.Override(c, &s); err != nil {
		return remote{}, err
	}
	config, err := s.TLS.Client()
	r := remote{Client: api.NewClient(s.Server, config), query: url.Values{}}
	for _, name := range append(parameters, "topic") {
		if value := c.String(name); value != "" {
			r.query.Set(name, value)
		}
	}
	return r, err
}

// show asks for a result, and prints it as JSON or through print. With --out it writes a file instead.
func show[T any](c *cli.Context, r remote, path string, print func(*screen, T) error) error {
	file, query := c.String("out"), maps.Clone(r.query)
	if file != "" { // A file has no place for a caveat, so that is asked for apart.
		query.Set("limit", "0")
	}
	var result T
	if err := r.Get(c.Context, path, query, &result); err != nil {
		return err
	}
	if figures, ok := any(result).(interface{ Caveat() string }); ok && figures.Caveat() != "" {
		defer fmt.Fprintln(c.App.ErrWriter, figures.Caveat())
	}
	if file == "" {
		return present(c, result, print)
	}
	r.query.Set("format", "csv")
	if strings.EqualFold(filepath.Ext(file), ".xlsx") {
		r.query.Set("format", "xlsx")
	}
	return r.save(c, path, file)
}

// save leaves the file as it was unless the whole answer came.
func (r remote) save(c *cli.Context, path, file string) error {
	part, err := os.CreateTemp(filepath.Dir(file), ".metctl-*.part")
	if err != nil {
		return fmt.Errorf("write %s: %w", file, err)
	}
	defer os.Remove(part.Name())
	if err := errors.Join(r.Download(c.Context, path, r.query, part), part.Chmod(0o644), part.Close()); err != nil {
		return err
	}
	fmt.Fprintln(c.App.ErrWriter, "writing", command.Printable(file))
	return os.Rename(part.Name(), file)
}

// present returns print's verdict with --json too.
func present[T any](c *cli.Context, result T, print func(*screen, T) error) error {
	var text bytes.Buffer
	s := &screen{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	verdict := print(s, result)
	err := s.Flush()
	if c.Bool("json") {
		err = command.PrintJSON(c, result)
	} else if err == nil {
		_, err = text.WriteTo(c.App.Writer)
	}
	if err != nil {
		return err
	}
	return verdict
}

// A screen aligns columns, and keeps senders' text from steering the terminal.
type screen struct{ *tabwriter.Writer }

func (s *screen) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = command.Printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(s, strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

func (s *screen) line(format string, args ...any) { s.row(fmt.Sprintf(format, args...)) }

func percent(rate *float64) string {
	if rate == nil {
		return "-"
	}
	return fmt.Sprintf("%.2f%%", *rate)
}
