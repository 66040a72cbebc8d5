package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/program/settings"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name:      "init",
		Usage:     "write the settings file, asking for what is missing",
		ArgsUsage: "[ENROLMENT-FILE]",
		Description: `It starts from the settings that exist, then takes the file that the provincial centre made with
"metctl enrol", then the flags. --config names the file to write.

Examples:

   station-client init
   station-client init 58847.toml --watch D:\ISOS\bin\Awsnet`,
		Flags:  flags(),
		Action: initialise,
	}
}

func initialise(c *cli.Context) error {
	path, s := configPath(c), defaults()
	sources := c.Args().Slice()
	if exists(path) {
		sources = append([]string{path}, sources...)
	}
	for _, source := range sources {
		if err := settings.ReadFile(source, &s); err != nil {
			return err
		}
	}
	if err := settings.Override(c, &s); err != nil {
		return err
	}
	if err := (interview{bufio.NewReader(os.Stdin), c.App.Writer}).complete(&s); err != nil {
		return err
	}
	if err := cmp.Or(s.Normalise(), s.Validate()); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fmt.Errorf("write the settings: %w", err)
	}
	err := settings.WriteFile(path, `# station-client's settings; "station-client run --help" explains each.`, s)
	if err != nil {
		return err
	}
	var config string
	if c.IsSet("config") {
		config = ` --config "` + path + `"`
	}
	_, err = fmt.Fprintf(c.App.Writer, `Wrote %s. Next:

  station-client check%s
  station-client service install%[2]s
  station-client service start
`, path, config)
	return err
}

type interview struct {
	in  *bufio.Reader
	out io.Writer
}

// complete asks for what s lacks. With no one to answer, s stays as it is, and fails its validation.
func (i interview) complete(s *agent.Settings) error {
	terminal := term.IsTerminal(int(os.Stdin.Fd()))
	asking := terminal || len(s.Broker) == 0
	if len(s.Broker) == 0 {
		if err := i.askBroker(s, terminal); err != nil {
			return err
		}
	}
	if asking && s.Centre == "" {
		s.Centre = width.Fold.String(i.ask("Provincial centre 省中心代码 (BEFZ)"))
	}
	if asking && len(s.Watch) == 0 && s.Database.IsZero() {
		for question := `Folder to watch 监视目录 (D:\ISOS\bin\Awsnet)`; ; question = "Another folder, or Enter 其他目录，或回车" {
			folder := i.ask(question)
			if folder == "" {
				break
			}
			s.Watch = append(s.Watch, folder)
		}
	}
	return nil
}

func (i interview) askBroker(s *agent.Settings, terminal bool) error {
	address := width.Fold.String(i.ask("Broker's address 省级服务器地址 (host, host:port or amqps://host)"))
	if address == "" {
		return nil
	}
	if !strings.Contains(address, "://") {
		address = "amqp://" + address
	}
	parsed, err := settings.ParseURL(address)
	if err != nil {
		return err
	}
	u := parsed.Reveal()
	if s.Sender == "" {
		s.Sender = width.Fold.String(i.ask("Station number 区站号 (58847)"))
	}
	if u.User == nil {
		password, err := i.askSecret("Password 密码", terminal)
		if err != nil {
			return err
		}
		u.User = url.UserPassword(s.Sender, password)
	}
	return s.Broker.UnmarshalText([]byte(u.String()))
}

func (i interview) ask(question string) string {
	fmt.Fprint(i.out, question, ": ")
	answer, _ := i.in.ReadString('\n') // the end of the input is an empty answer
	return strings.TrimSpace(answer)
}

func (i interview) askSecret(question string, terminal bool) (string, error) {
	if !terminal {
		return i.ask(question), nil
	}
	fmt.Fprint(i.out, question, ": ")
	defer fmt.Fprintln(i.out)
	secret, err := term.ReadPassword(int(os.Stdin.Fd()))
	return string(secret), err
}
