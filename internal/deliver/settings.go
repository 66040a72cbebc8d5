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
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/rabbit/management"
)

// Settings are those of metctl deliver. They name one of Folder, Command and To.
type Settings struct {
	Broker  settings.URLs        `toml:"broker,omitempty" help:"the broker, as amqp://user:password@host:5672/vhost; several addresses with commas between them"`
	Queue   string               `toml:"queue,omitempty" help:"the queue to take reports from, such as Q.OBS.TO.MICAPS"`
	Folder  string               `toml:"folder,omitempty" help:"write each report as a file in this folder"`
	Path    string               `toml:"path,omitempty" help:"a file's path in the folder, from headers and the observation time, as in {TYPE}/{yyyy}{MM}{dd}/{FileName}"`
	Latest  bool                 `toml:"latest,omitempty" help:"keep only each code and station's newest report at a path"`
	Command settings.CommandLine `toml:"command,omitempty" help:"run this program, with its arguments, for each report; on the command line, put it after --"`
	To      Onward               `toml:"to,omitempty"`
	Rejects string               `toml:"rejects,omitempty" help:"the folder for what is no report or what the command rejects; by default under the folder, else in the user's settings folder"`
	Log     string               `toml:"log,omitempty" help:"a file to log to, beside standard error"`
	TLS     settings.TLS         `toml:"tls,omitempty"`
}

// Onward is the other broker.
type Onward struct {
	Broker   settings.URLs `toml:"broker,omitempty" help:"publish each report to this other broker"`
	Exchange string        `toml:"exchange,omitempty" help:"the exchange there, which gets each report under its own routing key"`
	Queue    string        `toml:"queue,omitempty" help:"a queue there, in place of an exchange"`
	Form     envelope.Form `toml:"form,omitempty" help:"the body's form there, raw or cts2"`
	TLS      settings.TLS  `toml:"tls,omitempty"`
}

var errNoQueue = errors.New("no queue is set: give --queue, such as --queue Q.OBS.TO.MICAPS")

// Defaults returns the settings that need not be given.
func Defaults() Settings { return Settings{Path: "{FileName}", To: Onward{Form: envelope.Raw}} }

// Validate refuses settings with which nothing could be delivered. It changes nothing on the disk.
func (s Settings) Validate() error {
	if _, err := endpoint(s.Broker, s.TLS); err != nil {
		return err
	}
	var err error
	switch folder, command, onward := s.Folder != "", len(s.Command) > 0, len(s.To.Broker) > 0; {
	case s.Queue == "":
		err = errNoQueue
	case s.Latest && !folder:
		err = errors.New("--latest applies to a folder: give --folder DIR, or leave it out")
	case folder && !command && !onward:
		_, err = parseTemplate(s.Path)
	case command && !folder && !onward:
		_, err = exec.LookPath(s.Command[0])
	case !onward || folder || command:
		err = errors.New("give one target: --folder DIR, --to-broker URL, or a command after --")
	case (s.To.Exchange == "") == (s.To.Queue == ""):
		err = errors.New("with --to-broker, give either --to-exchange or --to-queue")
	}
	return err
}

// Job checks the settings and opens the target. A command writes to output.
func (s Settings) Job(output io.Writer, log zerolog.Logger) (j Job, err error) {
	if err := s.Validate(); err != nil {
		return j, err
	}
	j = Job{Queue: s.Queue, Log: log}
	if j.From, err = endpoint(s.Broker, s.TLS); err != nil {
		return j, err
	}
	if j.Rejects, err = s.rejects(); err != nil {
		return j, err
	}
	if j.JoinFolder, err = s.JoinFolder(); err != nil {
		return j, err
	}
	switch {
	case s.Folder != "":
		folder, err := NewFolder(s.Folder, s.Path, log)
		if err != nil {
			return j, err
		}
		folder.Latest = s.Latest
		j.Target = folder
	case len(s.Command) > 0:
		j.Target = Command{Args: s.Command, Output: output}
	default:
		f := &Forwarder{Exchange: s.To.Exchange, Queue: s.To.Queue, Form: s.To.Form}
		f.To, err = endpoint(s.To.Broker, s.To.TLS)
		j.Target = f
	}
	return j, err
}

// JoinFolder is where the queue's pieces gather. In the target folder, a finished file needs no copy.
func (s Settings) JoinFolder() (string, error) {
	if s.Queue == "" {
		return "", errNoQueue
	}
	name := "joining-" + shortDigest(s.Queue)
	if s.Folder != "" {
		return filepath.Join(s.Folder, WorkFolder, name), nil
	}
	rejects, err := s.rejects()
	return filepath.Join(rejects, name), err
}

func (s Settings) rejects() (string, error) {
	if s.Rejects != "" || s.Folder != "" {
		return cmp.Or(s.Rejects, filepath.Join(s.Folder, WorkFolder, "rejects")), nil
	}
	own, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("give --rejects DIR: %w", err)
	}
	return filepath.Join(own, "metrelay", "rejects"), nil
}

func endpoint(urls settings.URLs, tls settings.TLS) (broker.Endpoint, error) {
	return management.Access{Broker: urls, TLS: tls}.Endpoint("metctl deliver")
}
