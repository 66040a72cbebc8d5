package lab

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// Centre is the lab's province.
const Centre = "BEFZ"

// The default names of the topic OBS. The lab spells them itself, so that a change to them fails its runs.
const (
	Exchange       = "X.OBS"
	UplinkQueue    = "Q.OBS.TO.BABJ"
	ProcessorQueue = "Q.OBS.TO.Server"
	MonitorQueue   = "Q.OBS.Monitor"
	IngestQueue    = "Q.OBS.INGEST"
	CIMISSQueue    = "Q.OBS.TO.CIMISS"
	MICAPSQueue    = "Q.OBS.TO.MICAPS"
)

// Programs gives the path of each of metrelay's programs, by name.
type Programs func(name string) string

// Run runs a program to its end. The error holds what it printed.
func (p Programs) Run(name string, args ...string) error {
	if out, err := exec.Command(p(name), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", name, args[0], err, out)
	}
	return nil
}

// Options describe what stands between and on two brokers.
type Options struct {
	Link   *Shape // nil joins the tiers directly
	Shovel bool   // a stock Shovel is the uplink, and the relay only dispatches
	// UplinkTo, if set in place of Link, is the URL by which the province reaches the national broker.
	UplinkTo string
	// Settings and Topic are more lines for both servers' settings: at the top, and in the table of the topic OBS.
	Settings, Topic string
}

// Lab is both tiers: a topology and a server on each of two virtual hosts.
type Lab struct {
	Province *Tier    `json:"province"`
	National *Tier    `json:"national"`
	Link     *Link    `json:"-"`
	Programs Programs `json:"-"`
	Dir      string   `json:"-"` // for files that end with the lab

	options  Options
	uplinkTo string // the national broker, as the province reaches it
}

// Tier is a virtual host and the servers on it.
type Tier struct {
	Access
	HTTP    string    `json:"http"` // of the first server
	Servers []*Server `json:"-"`
	Cluster *Cluster  `json:"-"` // nil on a shared broker

	program, path, dir, intake string
	args                       []string
}

// New applies each tier's topology and starts nothing.
func New(dir string, programs Programs, province, national Access, o Options) (*Lab, error) {
	l := &Lab{
		Province: &Tier{Access: province, program: "provincial-relay", intake: MonitorQueue},
		National: &Tier{Access: national, program: "national-ingest", intake: IngestQueue},
		Programs: programs, Dir: dir, options: o, uplinkTo: cmp.Or(o.UplinkTo, national.AMQP),
	}
	for name, t := range map[string]*Tier{"province": l.Province, "national": l.National} {
		topic := o.Settings + "\n[[topic]]\nname = \"OBS\"\n" + o.Topic + "\n"
		apply, run := name+"-apply.toml", name+"-run.toml"
		files := map[string]string{apply: topic, run: topic}
		if o.Shovel && t == l.Province {
			files[run] += "uplink = false\n"
		}
		if err := writeFiles(dir, files); err != nil {
			return nil, err
		}
		args := append([]string{"topology", "apply", "--tier", name, "--config", filepath.Join(dir, apply)},
			t.Flags()...)
		if err := programs.Run("metctl", args...); err != nil {
			return nil, err
		}
		t.dir, t.path, t.args = dir, programs(t.program), append(t.Flags(), "--config", filepath.Join(dir, run))
	}
	if o.Link != nil {
		l.Link = NewLink(*o.Link)
		l.uplinkTo = l.Link.Via(national.AMQP)
	}
	l.Province.args = append(l.Province.args, "--centre", Centre, "--uplink-broker", l.uplinkTo)
	return l, nil
}

// Start starts a server in each tier and the uplink, and returns when reports can pass.
func (l *Lab) Start() error {
	for _, t := range []*Tier{l.National, l.Province} {
		if _, err := t.StartServer(); err != nil {
			return err
		}
	}
	if l.options.Shovel {
		return l.StartShovel(ShovelPrefetch)
	}
	err := l.Province.Servers[0].Await(func() error { return l.Province.consumed(UplinkQueue) })
	if err == nil && l.Link != nil {
		l.awaitHandshakes()
	}
	return err
}

// awaitHandshakes returns once the link falls quiet, so that a first report does not wait for the uplink to connect.
func (l *Lab) awaitHandshakes() {
	Poll(time.Minute, func() bool {
		before := l.Link.Sent()
		time.Sleep(3 * l.options.Link.RTT)
		return before > 0 && l.Link.Sent() == before
	})
}

// StartServer starts one more server, and waits until it answers and the tier is served. All but one stand by.
// Its args win over the lab's.
func (t *Tier) StartServer(args ...string) (*Server, error) {
	state, err := os.MkdirTemp(t.dir, t.program+"-")
	if err != nil {
		return nil, err
	}
	address := Loopback(FreePort())
	s := &Server{
		State: state,
		HTTP:  (&url.URL{Scheme: "http", User: mustParse(t.Management).User, Host: address}).String(),
	}
	s.Process = &Process{
		Name: fmt.Sprint(t.program, " ", len(t.Servers)+1), Path: t.path, Log: state + ".log",
		Args: slices.Concat([]string{"run", "--state", state, "--http-listen", address}, t.args, args),
	}
	if err := s.Start(); err != nil {
		return nil, err
	}
	t.Servers = append(t.Servers, s)
	t.HTTP = t.Servers[0].HTTP
	if err := s.Await(func() error { return listens(address) }); err != nil {
		return nil, err
	}
	return s, s.Await(func() error { return t.consumed(t.intake) })
}

// Close kills the servers and ends the link.
func (l *Lab) Close() {
	for _, s := range slices.Concat(l.Province.Servers, l.National.Servers) {
		s.Kill()
	}
	if l.Link != nil {
		l.Link.Close()
	}
}
