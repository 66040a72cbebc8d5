package agent

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// Settings are station-client's.
type Settings struct {
	Broker   settings.URLs `toml:"broker" help:"the province's broker, amqp://user:password@host:5672; several with commas between"`
	Sender   string        `toml:"sender" help:"this station's number or gateway's name; by default the broker's user name"`
	Centre   string        `toml:"centre" help:"the provincial centre, such as BEFZ"`
	Watch    []string      `toml:"watch" help:"a folder to watch, with all below it"`
	State    string        `toml:"state" help:"the folder for the spool and the log"`
	Database settings.URL  `toml:"database" help:"a PostgreSQL database whose outbox to send, postgres://user:password@host/name"`
	Server   settings.URL  `toml:"server" help:"the provincial relay's HTTP address, to check the clock against"`
	Catalog  string        `toml:"catalog" help:"a TOML file that extends or overrides the built-in data codes"`
	Exchange string        `toml:"exchange" help:"the exchange to publish to"`
	Receiver string        `toml:"receiver" help:"the centre that reports are for"`
	Form     envelope.Form `toml:"form" help:"the body's form, raw or cts2"`

	Bandwidth Bandwidth         `toml:"bandwidth" help:"the most to send, such as 32kbit or 2Mbit; by default no limit"`
	Heartbeat settings.Duration `toml:"heartbeat" help:"how often to tell the province of this agent's state"`

	Ignore []string          `toml:"ignore" help:"a pattern for more names to ignore, such as *.log"`
	Settle settings.Duration `toml:"settle" help:"how long a file whose format shows no end must stay unchanged"`
	Hold   settings.Duration `toml:"hold" help:"how often a file that stays incomplete, open or changing is sent as it is"`
	Recent settings.Duration `toml:"recent" help:"a folder's first scan sends only files younger than this"`
	Scan   settings.Duration `toml:"scan" help:"how often to look for new files that gave no event"`
	Delete bool              `toml:"delete" help:"delete each watched file once it is confirmed"`
	MoveTo string            `toml:"move_to" help:"move each watched file into this folder once it is confirmed"`

	SpoolLimit settings.Size     `toml:"spool_limit" help:"stop taking files when this much is waiting"`
	Keep       settings.Duration `toml:"keep" help:"how long sent reports stay for resend, while there is room"`

	TLS settings.TLS `toml:"tls"`
}

// Defaults returns the settings that hold unless others are given.
func Defaults(state string) Settings {
	s := Settings{
		State: state, Exchange: "X.OBS", Receiver: envelope.National, Form: envelope.Raw,
		Heartbeat: settings.Duration(time.Minute), Scan: settings.Duration(2 * time.Second),
		Settle: settings.Duration(5 * time.Second), Hold: settings.Duration(10 * time.Minute),
		Recent: settings.Duration(24 * time.Hour), Keep: settings.Duration(7 * 24 * time.Hour), SpoolLimit: 2 << 30,
	}
	if strconv.IntSize == 32 { // the spool is mapped into memory, in one piece
		s.SpoolLimit = 256 << 20
	}
	return s
}

var senderShape = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Normalise fills in what follows from other settings, and makes paths absolute.
func (s *Settings) Normalise() (err error) {
	s.Sender, s.Centre = strings.TrimSpace(s.Sender), strings.ToUpper(strings.TrimSpace(s.Centre))
	if s.Sender == "" && len(s.Broker) > 0 {
		s.Sender = s.Broker[0].Reveal().User.Username()
	}
	paths := []*string{&s.State, &s.Catalog, &s.MoveTo, &s.TLS.Cert, &s.TLS.Key}
	if !strings.Contains(s.TLS.CA, "\n") { // else it is the certificate itself
		paths = append(paths, &s.TLS.CA)
	}
	for i := range s.Watch {
		paths = append(paths, &s.Watch[i])
	}
	for _, path := range paths {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(strings.Trim(*path, `"`)) // Explorer copies a path with quotes around it
		}
	}
	slices.Sort(s.Watch)
	all := slices.Compact(s.Watch)
	s.Watch = slices.DeleteFunc(slices.Clone(all), func(path string) bool {
		return slices.ContainsFunc(all, func(outer string) bool { return outer != path && within(path, outer) })
	})
	return err
}

func within(path, folder string) bool {
	rest, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(rest)
}

// Validate says what keeps an agent from sending.
func (s *Settings) Validate() error {
	switch {
	case len(s.Broker) == 0:
		return errors.New(`no broker is set: run "station-client init", ` +
			`or give --broker amqp://user:password@host:5672`)
	case !senderShape.MatchString(s.Sender):
		return fmt.Errorf("sender %.70q must be 1 to 64 letters, digits, - or _; longer is too long for a routing "+
			"key: give --sender 58847", s.Sender)
	case !envelope.IsCentre(s.Centre):
		return fmt.Errorf("centre %.70q must be the provincial centre's four letters: give --centre BEFZ", s.Centre)
	case s.Exchange == "" || len(s.Exchange) > envelope.MaxName:
		return fmt.Errorf("exchange must have 1 to %d bytes", envelope.MaxName)
	case s.Delete && s.MoveTo != "":
		return errors.New("delete and move_to exclude each other: set one")
	case slices.Contains(s.Watch, s.MoveTo), slices.Contains(s.Watch, s.State), slices.Contains(s.Watch, ""):
		return errors.New("a watched folder must have a name, and be neither the state folder nor move_to")
	case s.Scan <= 0, s.Heartbeat <= 0, s.SpoolLimit <= 0:
		return errors.New("scan, heartbeat and spool_limit must be more than 0")
	}
	for _, pattern := range s.Ignore {
		if _, err := filepath.Match(pattern, ""); err != nil {
			return fmt.Errorf("ignore %q: %w", pattern, err)
		}
	}
	return nil
}

func (s *Settings) endpoint() (broker.Endpoint, error) {
	config, err := s.TLS.Client()
	return broker.Endpoint{
		URLs: s.Broker, TLS: config, Name: "station-client " + s.Sender, Limit: broker.NewLimit(int(s.Bandwidth / 8)),
	}, err
}

// route says where reports go, to tell whether two sets of settings agree on it.
func (s *Settings) route() string {
	return fmt.Sprintf("as %s of %s to %s at %s", s.Sender, s.Centre, s.Exchange, s.Broker)
}
