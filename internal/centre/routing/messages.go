package routing

import (
	"cmp"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
	"github.com/metrelay/metrelay/internal/report/bundle"
	"github.com/metrelay/metrelay/topology"
)

// highPriority is above 4, where a quorum queue parts its two levels.
const highPriority = 9

// A Writer makes the messages that carry reports to subscribers. What two subscribers have in common it makes once,
// so the reports must not change while it is in use.
type Writer struct {
	// Out is the exchange in which a subscription's name is bound.
	Out string

	lines map[*envelope.Report][]byte
}

// Messages are those for one subscriber.
type Messages struct {
	// Reports holds the reports of each message.
	Reports [][]*envelope.Report
	List    []broker.Message
}

func (m *Messages) add(reports []*envelope.Report, key string, p amqp.Publishing) {
	m.Reports, m.List = append(m.Reports, reports), append(m.List, broker.Message{Key: key, Publishing: p})
}

// Messages returns reports in a subscription's form, addressed to it.
func (w *Writer) Messages(to topology.Subscription, reports []*envelope.Report) (m Messages) {
	switch form := envelope.Form(to.Form); {
	case to.Province:
		for part := range bundle.Split(reports) {
			p := bundle.Publishing(bundle.Pack(envelope.National, part, bundle.ForLink))
			p.Headers = amqp.Table{}
			m.add(part, bundle.Key(envelope.National), p)
		}
	case form == envelope.Batch && to.UrgentFirst:
		ordinary := func(r *envelope.Report) bool { return !r.IsUrgent() }
		w.addBatches(&m, slices.DeleteFunc(slices.Clone(reports), ordinary))
		w.addBatches(&m, slices.DeleteFunc(slices.Clone(reports), (*envelope.Report).IsUrgent))
	case form == envelope.Batch:
		w.addBatches(&m, reports)
	default:
		for i, r := range reports {
			m.add(reports[i:i+1], r.Key, r.Publishing(form))
		}
	}
	for i := range m.List {
		msg := &m.List[i]
		msg.Exchange, msg.Headers[broker.CopyHeader] = cmp.Or(to.Exchange, w.Out), to.Name
		if to.Exchange == "" { // The BCC does the routing, and the consumer still sees the report's own key.
			msg.Headers["BCC"] = []any{to.Name}
		}
		if to.UrgentFirst || to.Province {
			if msg.Priority = 0; slices.ContainsFunc(m.Reports[i], (*envelope.Report).IsUrgent) {
				msg.Priority = highPriority
			}
		}
	}
	return m
}

func (w *Writer) addBatches(m *Messages, reports []*envelope.Report) {
	for part, p := range envelope.Batches(reports, w.line) {
		m.add(part, envelope.BatchKey, p)
	}
}

func (w *Writer) line(r *envelope.Report) []byte {
	if w.lines == nil {
		w.lines = map[*envelope.Report][]byte{}
	}
	if w.lines[r] == nil {
		w.lines[r] = r.BatchLine()
	}
	return w.lines[r]
}
