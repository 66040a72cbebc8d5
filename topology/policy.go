package topology

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/program/settings"
)

// Only one policy applies to a queue. These lie below RabbitMQ's default priority of 0, so that none
// displaces a centre's own, and each repeats what a wider one says.
const (
	priorityTopic = -20
	priorityQueue = -10
)

const (
	policyPrefix = "metrelay-"

	defaultJournalAge   = "7D"
	defaultJournalBytes = 20 << 30
	totalsAge           = "400D" // 13 months

	// The limits of a queue that only metrelay fills. The broker needs about 150 MB of memory for so many messages.
	queueLength = 100_000
	queueBytes  = 256 << 20
	// piecesBytes leaves stations on a quick link room to be ahead of dispatch.
	piecesBytes = 1 << 30

	// A large bundle on a slow link stays unacknowledged for longer than RabbitMQ's 30 minutes.
	slowConsumerTimeout = 24 * time.Hour
)

// Exactly returns a pattern, for a policy or a permission, that matches the given names and no other.
func Exactly(names ...string) string { return pattern(nil, names) }

func pattern(prefixes, names []string) string {
	var choices []string
	for _, prefix := range prefixes {
		if prefix != "" {
			choices = append(choices, regexp.QuoteMeta(prefix)+".*")
		}
	}
	for _, name := range names {
		if name != "" {
			choices = append(choices, regexp.QuoteMeta(name))
		}
	}
	return "^(" + strings.Join(choices, "|") + ")$"
}

func (n Names) policy(part string) string { return policyPrefix + n.Topic + "-" + part }

func (t *Topology) addPolicy(
	n Names,
	part, applyTo string,
	priority int,
	pattern string,
	definition rabbithole.PolicyDefinition,
) {
	if len(definition) > 0 {
		t.Policies = append(t.Policies, rabbithole.Policy{
			Name: n.policy(part), ApplyTo: applyTo, Priority: priority, Pattern: pattern, Definition: definition,
		})
	}
}

func (t *Topology) addPolicies(topic Topic, n Names, live *Live) {
	queues := pattern([]string{"Q." + n.Topic + ".", n.OverflowPrefix},
		[]string{n.Intake, n.Backlog, n.Uplink, n.Remote, n.Wishes, n.Quarantine, n.Lease})
	if live.redeclarable() == Quorum { // Any queue declared with no type is then a quorum queue.
		queues = ".*"
	}
	t.addPolicy(n, "queues", "quorum_queues", priorityTopic, queues, live.quorumPolicy())
	if live.Version.AtLeast(3, 12) && n.ParkedPrefix != "" {
		t.addPolicy(n, "slow", "quorum_queues", priorityTopic+1, pattern([]string{n.ParkedPrefix}, nil),
			live.slowPolicy())
	}
	t.addInputPolicy(n, "intake", n.Intake, live)
	t.addInputPolicy(n, "uplink", n.Uplink, live)
	if n.Backlog != "" {
		// What it refuses stays parked in the provinces, so their backlogs cannot fill the national disk.
		definition := live.quorumPolicy()
		definition["max-length-bytes"], definition["overflow"] = queueBytes, "reject-publish"
		t.addPolicy(n, "backlog", "queues", priorityQueue, Exactly(n.Backlog), definition)
	}
	t.addPolicy(n, "journal", "queues", priorityQueue, Exactly(n.Journal),
		retention(live, n.policy("journal"), topic.JournalAge, topic.JournalSize))
	t.addPolicy(n, "piece-stream", "queues", priorityQueue, Exactly(n.PieceStream),
		retention(live, n.policy("piece-stream"), topic.JournalAge, topic.PiecesSize))
	t.addPolicy(n, "file-states", "queues", priorityQueue, Exactly(n.FileStates),
		rabbithole.PolicyDefinition{"max-length-bytes": int64(2 * segmentBytes)})
	// What it refuses stays in the stations' spools.
	pieces := keepExpired(live.quorumPolicy(), Quorum, n)
	pieces["max-length-bytes"] = piecesBytes
	t.addPolicy(n, "pieces", "queues", priorityQueue, Exactly(n.Pieces), pieces)
	t.addPolicy(n, "totals", "queues", priorityQueue, Exactly(n.Totals),
		rabbithole.PolicyDefinition{"max-age": totalsAge})
	if n.Unrouted != "" {
		// As a policy it can be given to an exchange that exists, and that older clients redeclare.
		t.addPolicy(n, "unrouted", "exchanges", priorityQueue, Exactly(n.Exchange),
			rabbithole.PolicyDefinition{"alternate-exchange": n.Unrouted})
	}
}

// addInputPolicy is for a queue that the broker feeds and a server reads.
func (t *Topology) addInputPolicy(n Names, part, queue string, live *Live) {
	if queue == "" {
		return
	}
	existing, _ := live.Queue(queue)
	kind, definition := cmp.Or(existing.Type, Quorum), rabbithole.PolicyDefinition{}
	if kind == Quorum {
		definition = live.quorumPolicy()
	}
	t.addPolicy(n, part, "queues", priorityQueue, Exactly(queue), keepExpired(definition, kind, n))
}

// keepExpired sends to quarantine what a queue would drop because its sender set an expiration.
func keepExpired(definition rabbithole.PolicyDefinition, kind string, n Names) rabbithole.PolicyDefinition {
	definition["dead-letter-exchange"], definition["dead-letter-routing-key"] = "", n.Quarantine
	if kind == Quorum { // The strategy holds only with this overflow, which does nothing without a limit.
		definition["dead-letter-strategy"], definition["overflow"] = "at-least-once", "reject-publish"
	}
	return definition
}

// retention keeps a limit that the settings do not state, so that an apply without them shortens no journal.
func retention(live *Live, policy string, age settings.Duration, size settings.Size) rabbithole.PolicyDefinition {
	limits := rabbithole.PolicyDefinition{"max-age": defaultJournalAge, "max-length-bytes": int64(defaultJournalBytes)}
	current, _ := live.Policy(policy)
	for key := range limits {
		if value, ok := current.Definition[key]; ok {
			limits[key] = value
		}
	}
	if age != 0 {
		limits["max-age"] = fmt.Sprint(int64(time.Duration(age).Seconds()), "s")
	}
	if size != 0 {
		limits["max-length-bytes"] = int64(size)
	}
	return limits
}

// quorumPolicy lifts the limit on redeliveries, past which RabbitMQ 4 discards a message.
// From 4.3 it also shortens the minute for which a queue keeps the consumers of a dead node, and their messages.
// Earlier versions need neither, and refuse a policy that has them.
func (l *Live) quorumPolicy() rabbithole.PolicyDefinition {
	const disconnectedTimeout = 500 * time.Millisecond
	definition := rabbithole.PolicyDefinition{}
	if l.Version.AtLeast(4, 0) {
		definition["delivery-limit"] = -1
	}
	if l.Version.AtLeast(4, 3) {
		definition["consumer-disconnected-timeout"] = disconnectedTimeout.Milliseconds()
	}
	return definition
}

// slowPolicy is for a quorum queue whose bundles are acknowledged only once they have crossed a link.
func (l *Live) slowPolicy() rabbithole.PolicyDefinition {
	definition := l.quorumPolicy()
	if l.Version.AtLeast(3, 12) {
		definition["consumer-timeout"] = slowConsumerTimeout.Milliseconds()
	}
	return definition
}

// consumedPolicy replicates a classic queue where the broker still can, and keeps its backlog on disk.
func (l *Live) consumedPolicy(kind string) rabbithole.PolicyDefinition {
	switch {
	case kind == Quorum:
		return l.quorumPolicy()
	case l.Version.AtLeast(4, 0):
		return rabbithole.PolicyDefinition{}
	}
	return rabbithole.PolicyDefinition{
		"ha-mode":      "exactly",
		"ha-params":    3,
		"ha-sync-mode": "automatic",
		"queue-mode":   "lazy",
	}
}
