package topology

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/program/settings"
)

// Tier says whose broker a topology is for.
type Tier string

// The two tiers that run a broker.
const (
	Province Tier = "province"
	National Tier = "national"
)

// ParseTier reads a tier's name.
func ParseTier(name string) (Tier, error) {
	if tier := Tier(name); tier == Province || tier == National {
		return tier, nil
	}
	return "", fmt.Errorf("tier %q is unknown: use %s or %s", name, Province, National)
}

// The binding keys of the kinds of message.
const (
	ReportKeys    = "R.#"
	PieceKeys     = "P.#"
	HeartbeatKeys = "H.#"
	BundleKeys    = "B.*"
	BacklogKeys   = "B.*.backlog"
	WishKeys      = "W.#"
)

// DefaultTopic is served when the settings name no other.
const DefaultTopic = "OBS"

// Topic is one family of exchanges and queues, as a [[topic]] table of a settings file gives it.
type Topic struct {
	Name      string `toml:"name" help:"the topic, from which its exchanges and queues are named: OBS gives X.OBS"`
	Uplink    *bool  `toml:"uplink,omitempty" help:"whether a province sends this topic to the national centre; on unless set to false"`
	Processor *bool  `toml:"processor,omitempty" help:"whether a province has a queue, fed by the broker, for a processor such as MDOS; on for OBS only unless set"`

	JournalAge  settings.Duration `toml:"journal_age,omitempty" help:"how long the journal keeps a report; 7d at first, then as last applied"`
	JournalSize settings.Size     `toml:"journal_size,omitempty" help:"the most that the journal takes on each node's disk; 20GiB at first, then as last applied"`
	PiecesSize  settings.Size     `toml:"pieces_size,omitempty" help:"the most that the pieces of large files take on each node's disk, for replay and download; 20GiB at first, then as last applied"`

	Overrides Names `toml:"names,omitempty" help:"names to use in place of the defaults"`
}

// Names are the exchanges, queues and streams of one topic in one tier. A name that the tier lacks is empty.
type Names struct {
	Topic string `toml:"-"`

	Exchange string `toml:"exchange,omitempty" help:"the topic exchange that senders publish to (X.OBS)"`
	Out      string `toml:"out,omitempty" help:"how the names of the exchanges that feed subscribers' queues start, before a dot (X.OBS.OUT)"`
	State    string `toml:"state,omitempty" help:"the exchange whose bindings hold the servers' records (X.OBS.STATE)"`
	Control  string `toml:"control,omitempty" help:"the exchange that tells running servers of a change (X.OBS.CONTROL)"`
	Bundles  string `toml:"bundles,omitempty" help:"the national exchange that takes bundles (X.OBS.BUNDLES)"`
	Unrouted string `toml:"unrouted,omitempty" help:"the national alternate exchange, which leads to quarantine (X.OBS.UNROUTED)"`

	Intake     string `toml:"intake,omitempty" help:"the queue that dispatch reads (Q.OBS.Monitor in a province, Q.OBS.INGEST nationally)"`
	Backlog    string `toml:"backlog,omitempty" help:"the national queue of backlog bundles, which gives way to the intake (Q.OBS.INGEST.BACKLOG)"`
	Uplink     string `toml:"uplink,omitempty" help:"the queue that the uplink reads (Q.OBS.TO.BABJ)"`
	Processor  string `toml:"processor,omitempty" help:"the queue that a processor such as MDOS reads (Q.OBS.TO.Server)"`
	Remote     string `toml:"remote,omitempty" help:"the queue of bundles from other provinces (Q.OBS.FROM.BABJ)"`
	Wishes     string `toml:"wishes,omitempty" help:"the national queue of what provinces ask to be sent (Q.OBS.WISHES)"`
	Pieces     string `toml:"pieces,omitempty" help:"the queue of large files' pieces that dispatch reads (Q.OBS.PIECES)"`
	Quarantine string `toml:"quarantine,omitempty" help:"the queue of what could not be understood (Q.OBS.QUARANTINE)"`
	Lease      string `toml:"lease,omitempty" help:"the queue that picks the active server (Q.OBS.LEASE)"`
	Journal    string `toml:"journal,omitempty" help:"the stream of all that passed (S.OBS.JOURNAL)"`
	Totals     string `toml:"totals,omitempty" help:"the stream of daily totals (S.OBS.TOTALS)"`

	PieceStream string `toml:"piece_stream,omitempty" help:"the stream of the pieces that passed (S.OBS.PIECES)"`
	FileStates  string `toml:"file_states,omitempty" help:"the stream that says how far each large file has come (S.OBS.FILES)"`

	ParkedPrefix     string `toml:"parked_prefix,omitempty" help:"how the names of the uplink's parking queues start (Q.OBS.PARKED.)"`
	SubscriberPrefix string `toml:"subscriber_prefix,omitempty" help:"how the names of subscribers' queues start (Q.OBS.TO.)"`
	OverflowPrefix   string `toml:"overflow_prefix,omitempty" help:"how the names of subscribers' overflow queues start (Q.OBS.OVERFLOW.)"`
	DownPrefix       string `toml:"down_prefix,omitempty" help:"how the names of the national queues that provinces read start (Q.OBS.DOWN.)"`

	// Parked holds the urgent parking queue, then those of backlog ranks 1 to 3, then that of pieces.
	Parked [5]string `toml:"-"`
}

// Own lists the queues and streams that only the servers read.
func (n Names) Own() []string {
	all := append(n.Parked[:], n.Intake, n.Backlog, n.Uplink, n.Remote, n.Wishes, n.Quarantine, n.Lease,
		n.Pieces, n.Journal, n.Totals, n.PieceStream, n.FileStates)
	return slices.DeleteFunc(all, func(name string) bool { return name == "" })
}

// Subscriber is the default queue of the named subscription.
func (n Names) Subscriber(name string) string { return n.SubscriberPrefix + name }

// OutTo is the fanout exchange that feeds the queue of the named subscription.
func (n Names) OutTo(name string) string { return n.Out + "." + name }

// IsOut reports whether only dispatch publishes to an exchange. A broker from the first release has one named Out.
func (n Names) IsOut(exchange string) bool { return strings.HasPrefix(exchange+".", n.OutTo("")) }

// Overflow gives the queues in which a subscriber's reports wait: the urgent ones, the others, all that came while
// its filter could not be used, and pieces. Each exists only while it is needed. No subscription has a "~" in its name.
func (n Names) Overflow(subscription string) []string {
	name := n.OverflowPrefix + subscription
	return []string{name + "~urgent", name, name + "~unfiltered", name + PiecesSuffix}
}

// IsOverflow reports whether a queue holds bundles for a subscriber, the link or the ingest that could not take them.
func (n Names) IsOverflow(queue string) bool {
	return strings.HasPrefix(queue, n.OverflowPrefix) ||
		queue != "" && (queue == n.Backlog || slices.Contains(n.Parked[:], queue))
}

// Arguments are those with which one of the servers' own queues is declared.
func (n Names) Arguments(queue string) map[string]any {
	switch queue {
	case n.Journal, n.Totals, n.PieceStream, n.FileStates:
		return map[string]any{"x-queue-type": Stream, "x-stream-max-segment-size-bytes": segmentBytes}
	case n.Lease:
		return map[string]any{"x-queue-type": Quorum, SingleConsumer: true}
	}
	return map[string]any{"x-queue-type": Quorum}
}

// Down is the national queue from which a province takes other provinces' reports.
func (n Names) Down(centre string) string { return n.DownPrefix + centre }

// Uplinked reports whether a province sends the topic to the national centre.
func (t Topic) Uplinked() bool { return t.Uplink == nil || *t.Uplink }

// processed is off by default for further topics: a queue that nobody reads would fill the disk.
func (t Topic) processed() bool {
	if t.Processor != nil {
		return *t.Processor
	}
	return t.Name == DefaultTopic || t.Overrides.Processor != ""
}

// Names gives the topic's names in a tier.
func (t Topic) Names(tier Tier) Names {
	own, x, q := t.Overrides, "X."+t.Name, "Q."+t.Name
	n := Names{
		Topic:            t.Name,
		Exchange:         cmp.Or(own.Exchange, x),
		Out:              cmp.Or(own.Out, x+".OUT"),
		State:            cmp.Or(own.State, x+".STATE"),
		Control:          cmp.Or(own.Control, x+".CONTROL"),
		Quarantine:       cmp.Or(own.Quarantine, q+".QUARANTINE"),
		Lease:            cmp.Or(own.Lease, q+".LEASE"),
		Journal:          cmp.Or(own.Journal, "S."+t.Name+".JOURNAL"),
		Totals:           cmp.Or(own.Totals, "S."+t.Name+".TOTALS"),
		Pieces:           cmp.Or(own.Pieces, q+".PIECES"),
		PieceStream:      cmp.Or(own.PieceStream, "S."+t.Name+".PIECES"),
		FileStates:       cmp.Or(own.FileStates, "S."+t.Name+".FILES"),
		OverflowPrefix:   cmp.Or(own.OverflowPrefix, q+".OVERFLOW."),
		SubscriberPrefix: cmp.Or(own.SubscriberPrefix, q+".TO."),
	}
	if tier == National {
		n.Bundles = cmp.Or(own.Bundles, x+".BUNDLES")
		n.Unrouted = cmp.Or(own.Unrouted, x+".UNROUTED")
		n.Intake = cmp.Or(own.Intake, q+".INGEST")
		n.Backlog = cmp.Or(own.Backlog, q+".INGEST.BACKLOG")
		n.Wishes = cmp.Or(own.Wishes, q+".WISHES")
		n.DownPrefix = cmp.Or(own.DownPrefix, q+".DOWN.")
		return n
	}
	n.Intake = cmp.Or(own.Intake, q+".Monitor")
	n.Remote = cmp.Or(own.Remote, q+".FROM.BABJ")
	if t.processed() {
		n.Processor = cmp.Or(own.Processor, q+".TO.Server")
	}
	if t.Uplinked() {
		n.Uplink = cmp.Or(own.Uplink, q+".TO.BABJ")
		n.ParkedPrefix = cmp.Or(own.ParkedPrefix, q+".PARKED.")
		for i, lane := range []string{"URGENT", "1", "2", "3", "PIECES"} {
			n.Parked[i] = n.ParkedPrefix + lane
		}
	}
	return n
}

// Validate refuses a topic whose name or retention makes no sense. The broker would take any limit for a stream.
func (t Topic) Validate() error {
	if !regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`).MatchString(t.Name) {
		hint := ""
		if rest, ok := strings.CutPrefix(t.Name, "X."); ok {
			hint = fmt.Sprintf(" (the topic of exchange %s is %s)", t.Name, rest)
		}
		return fmt.Errorf("topic %q: use 1 to 64 letters, digits, _ or -%s", t.Name, hint)
	}
	if t.JournalAge != 0 && time.Duration(t.JournalAge) < time.Minute {
		return fmt.Errorf("topic %s: journal_age is %s; the least is 1m", t.Name, t.JournalAge)
	}
	for key, size := range map[string]settings.Size{"journal_size": t.JournalSize, "pieces_size": t.PiecesSize} {
		if size != 0 && size < 2*segmentBytes {
			return fmt.Errorf("topic %s: %s is %s; the least is %s", t.Name, key, size, settings.Size(2*segmentBytes))
		}
	}
	return nil
}
