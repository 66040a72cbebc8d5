package routing

import (
	"maps"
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
	names   topology.Names
	lines   map[*envelope.Report][]byte
	singles map[single]amqp.Publishing
}

type single struct {
	report *envelope.Report
	form   envelope.Form
}

// NewWriter returns a writer for a topic's subscribers.
func NewWriter(names topology.Names) *Writer {
	return &Writer{names: names, lines: map[*envelope.Report][]byte{}, singles: map[single]amqp.Publishing{}}
}

// ToSubscriber returns reports in a subscription's form, addressed to it.
func (w *Writer) ToSubscriber(to topology.Subscription, reports []*envelope.Report) *Messages {
	m := w.write(to, reports)
	if to.Exchange != "" {
		m.mayBeUnbound = true
		m.address(to.Exchange, envelope.CopyHeader, to.Name)
		return m
	}
	exchange := w.names.OutTo(to.Name)
	for i := range m.list {
		msg := &m.list[i]
		msg.Exchange = exchange
		if to.UrgentFirst || to.Province {
			msg.Priority = 0
			if slices.ContainsFunc(m.reports[i], (*envelope.Report).IsUrgent) {
				msg.Priority = highPriority
			}
		}
	}
	return m
}

// ToQueue returns reports addressed to any queue. A BCC does the routing, so the consumer sees each report's own key.
func (w *Writer) ToQueue(queue string, form envelope.Form, reports []*envelope.Report) *Messages {
	m := w.write(topology.Subscription{Form: string(form)}, reports)
	m.address("", "BCC", []any{queue})
	return m
}

func (w *Writer) write(to topology.Subscription, reports []*envelope.Report) *Messages {
	m := &Messages{}
	switch form := envelope.Form(to.Form); {
	case to.Province:
		for part := range bundle.Split(reports) {
			packed := bundle.Pack(envelope.National, part, bundle.ForLink)
			m.add(part, bundle.Key(envelope.National), bundle.Publishing(packed))
		}
	case form == envelope.Batch && to.UrgentFirst:
		ordinary := func(r *envelope.Report) bool { return !r.IsUrgent() }
		w.addBatches(m, slices.DeleteFunc(slices.Clone(reports), ordinary))
		w.addBatches(m, slices.DeleteFunc(slices.Clone(reports), (*envelope.Report).IsUrgent))
	case form == envelope.Batch:
		w.addBatches(m, reports)
	default:
		m.reports, m.list = make([][]*envelope.Report, 0, len(reports)), make([]broker.Message, 0, len(reports))
		for i, r := range reports {
			m.add(reports[i:i+1], r.Key, w.single(r, form))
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
	if w.lines[r] == nil {
		w.lines[r] = r.BatchLine()
	}
	return w.lines[r]
}

func (w *Writer) single(r *envelope.Report, form envelope.Form) amqp.Publishing {
	p, made := w.singles[single{r, form}]
	if !made {
		p = r.Publishing(form)
		w.singles[single{r, form}] = p
	}
	return p
}

// address adds a header to each message. The headers are copied first, since other subscribers share them.
func (m *Messages) address(exchange, header string, value any) {
	for i := range m.list {
		msg := &m.list[i]
		msg.Exchange, msg.Headers = exchange, maps.Clone(msg.Headers)
		msg.Headers[header] = value
	}
}
