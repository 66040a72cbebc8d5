package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/urfave/cli/v2"
)

type example struct {
	Broker  URLs        `toml:"broker"`
	Centre  string      `toml:"centre"`
	Watch   []string    `toml:"watch"`
	Command CommandLine `toml:"command"`
	TLS     TLS         `toml:"tls"`
	Spool   struct {
		Keep    Duration `toml:"keep"`
		MaxSize Size     `toml:"max_size"`
		Count   int      `toml:"count"`
		Sync    bool     `toml:"sync"`
	} `toml:"spool"`
}

func load(t *testing.T, file string, args ...string) (s example, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "settings.toml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	app := cli.App{Flags: Flags(&s), Action: func(c *cli.Context) error { return Load(c, &s) }}
	err = app.Run(append([]string{"program", "--config", path}, args...))
	return s, err
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("METRELAY_CENTRE", "BEHZ")
	t.Setenv("METRELAY_SPOOL_MAX_SIZE", "2GiB")
	s, err := load(t, "\ufeffcentre = 'BEFZ'\r\nwatch = ['a']\r\n[spool]\r\nkeep = '7d'\r\nmax_size = '1MB'",
		"--centre", "BCSH", "--watch", "b", "--watch", "c", "--spool-count", "3", "--spool-sync")
	if err != nil || s.Centre != "BCSH" || !slices.Equal(s.Watch, []string{"b", "c"}) ||
		s.Spool.Keep != Duration(7*24*time.Hour) || s.Spool.MaxSize != 2<<30 || s.Spool.Count != 3 || !s.Spool.Sync {
		t.Errorf("%+v, %v", s, err)
	}
}

func TestMistakesAreNamedAndShowNoPassword(t *testing.T) {
	for file, want := range map[string]string{
		"center = 'BEFZ'":                       `line 1: unknown setting "center"; the nearest is "centre"`,
		"[spool]\nkeeep = '1d'":                 `line 2: unknown setting "spool.keeep"`,
		"[spool]\nkeep = 'a week'":              "not a duration",
		"[spool]\nkeep = 30":                    "spool keep = 30 has no unit",
		`watch = ["D:\ISOS"]`:                   "single quotes",
		"watch = ['\xb9\xdb\xb2\xe2']":          "save the file as UTF-8",
		"broker = 'amqp://u:secret/x@host'":     "%2F",
		"broker = 'amqp://u:12/secret@host'":    "%2F",
		"broker = 'http://u:secret@host'":       "starts with amqp://",
		"broker = 'amqp://u:secret@host":        "line 1",
		"brokre = 'amqp://u:secret@host'":       "unknown setting",
		"broker = ['amqp://u:secret/x@host:1']": "%2F",
	} {
		_, err := load(t, file)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: want %q, got %v", file, want, err)
		}
	}
}

func TestAddresses(t *testing.T) {
	for _, file := range []string{
		"broker = 'amqp://u:sec,ret@a:5672/, amqps://u:secret@b'",
		"broker = ['amqp://u:sec,ret@a:5672/', 'amqps://u:secret@b']",
	} {
		s, err := load(t, file)
		if err != nil || len(s.Broker) != 2 {
			t.Fatalf("%s: %v, %v", file, s.Broker, err)
		}
		if password, _ := s.Broker[0].Reveal().User.Password(); password != "sec,ret" {
			t.Errorf("the password is %q", password)
		}
		if shown := fmt.Sprintf("%v %+v", s, s); strings.Contains(shown, "ret@") {
			t.Errorf("a password shows: %s", shown)
		}
	}
}

func TestAControlCharacterIsRefusedWithTheRemedy(t *testing.T) {
	for file, key := range map[string]string{
		`watch = ['a', "D:\backup"]`: "watch", `centre = "D:\temp"`: "centre",
		"[tls]\n" + `ca = "D:\new.pem"`: "tls.ca",
		`command = ["D:\bin.exe"]`:      "command",
	} {
		_, err := load(t, file)
		if err == nil || !strings.Contains(err.Error(), key+" holds") ||
			!strings.Contains(err.Error(), "single quotes") {
			t.Errorf("%s: got %v", file, err)
		}
	}
	if _, err := load(t, "", "--watch", "D:\backup"); err == nil {
		t.Error("a flag with a control character was taken")
	}
	file := `command = ["sh", "-c", "a\nb"]` + "\n[tls]\n" + `ca = "\n-----BEGIN CERTIFICATE-----\n"`
	if _, err := load(t, file); err != nil {
		t.Errorf("text of several lines: %v", err)
	}
}

func TestAPasswordAmongTheParametersIsHidden(t *testing.T) {
	u, err := ParseURL("postgres://host/name?password=secret&sslpassword=secret&user=agent")
	if want := "postgres://host/name?password=xxxxx&sslpassword=xxxxx&user=agent"; err != nil || u.String() != want {
		t.Errorf("got %v, %v", u, err)
	}
}
