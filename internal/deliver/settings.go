package deliver

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/broker"
	"github.com/metrelay/metrelay/internal/management"
	"github.com/metrelay/metrelay/internal/settings"
)

// Settings are those of metctl deliver. They name one of Folder, Command and To.
type Settings struct {
	Broker  settings.URLs `toml:"broker,omitempty" help:"the broker, as amqp://user:password@host:5672/vhost; several addresses with commas between them"`
	Queue   string        `toml:"queue,omitempty" help:"the queue to take reports from, such as Q.OBS.TO.MICAPS"`
	Folder  string        `toml:"folder,omitempty" help:"write each report as a file in this folder"`
	Path    string        `toml:"path,omitempty" help:"a file's path in the folder, from headers and the observation time, as in {TYPE}/{yyyy}{MM}{dd}/{FileName}"`
	Command []string      `toml:"command,omitempty" help:"run this program, with its arguments, for each report; on the command line, put it after --"`
	To      Onward        `toml:"to,omitempty"`
	Rejects string        `toml:"rejects,omitempty" help:"the folder for what is no report or what the command rejects; by default under the folder, else in the user's settings folder"`
	Log     string        `toml:"log,omitempty" help:"a file to log to, beside standard error"`
	TLS     settings.TLS  `toml:"tls,omitempty"`
}

// Onward is the other broker.
type Onward struct {
	Broker   settings.URLs `toml:"broker,omitempty" help:"publish each report to this other broker"`
	Exchange string        `toml:"exchange,omitempty" help:"the exchange there, which gets each report under its own routing key"`
	Queue    string        `toml:"queue,omitempty" help:"a queue there, in place of an exchange"`
	Form     envelope.Form `toml:"form,omitempty" help:"the body's form there, raw or cts2"`
	TLS      settings.TLS  `toml:"tls,omitempty"`
}

// Defaults returns the settings that need not be given.
func Defaults() Settings { return Settings{Path: "{FileName}", To: Onward{Form: envelope.Raw}} }

// Job checks the settings and opens the target. A command writes to output.
func (s Settings) Job(output io.Writer, log zerolog.Logger) (j Job, err error) {
	j = Job{Queue: s.Queue, Rejects: s.Rejects, Log: log}
	if j.From, err = endpoint(s.Broker, s.TLS); err != nil {
		return j, err
	}
	if s.Queue == "" {
		return j, errors.New("no queue is set: give --queue, such as --queue Q.OBS.TO.MICAPS")
	}
	switch folder, command, onward := s.Folder != "", len(s.Command) > 0, len(s.To.Broker) > 0; {
	case folder && !command && !onward:
		j.Rejects = cmp.Or(s.Rejects, filepath.Join(s.Folder, WorkFolder, "rejects"))
		j.Target, err = NewFolder(s.Folder, s.Path, log)
	case command && !folder && !onward:
		j.Target = Command{Args: s.Command, Output: output}
		_, err = exec.LookPath(s.Command[0])
	case onward && !folder && !command:
		j.Target, err = s.To.forwarder()
	default:
		err = errors.New("give one target: --folder DIR, --to-broker URL, or a command after --")
	}
	if err != nil || j.Rejects != "" {
		return j, err
	}
	own, err := os.UserConfigDir()
	if err != nil {
		return j, fmt.Errorf("give --rejects DIR: %w", err)
	}
	j.Rejects = filepath.Join(own, "metrelay", "rejects")
	return j, nil
}

func (o Onward) forwarder() (*Forwarder, error) {
	if (o.Exchange == "") == (o.Queue == "") {
		return nil, errors.New("with --to-broker, give either --to-exchange or --to-queue")
	}
	to, err := endpoint(o.Broker, o.TLS)
	return &Forwarder{To: to, Exchange: o.Exchange, Queue: o.Queue, Form: o.Form}, err
}

func endpoint(urls settings.URLs, tls settings.TLS) (broker.Endpoint, error) {
	return management.Access{Broker: urls, TLS: tls}.Endpoint("metctl deliver")
}
