package agent

import (
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/agent/watch"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
)

// A Submission is a file to send, and the facts that override what it tells of itself.
type Submission struct {
	watch.File
	Given identify.Facts
}

// A Draft is the report that a submission makes, and why.
type Draft struct {
	spool.Entry
	Rules    identify.Rules
	Warnings []string
}

// Draft identifies a submission and seals its report.
func (s *Settings) Draft(c *catalog.Catalog, file Submission) (Draft, error) {
	if len(file.Body) == 0 {
		return Draft{}, errors.New("it is empty")
	}
	id := identify.File(c, file.Name, file.Body, file.Modified, file.Given)
	kind := c.Lookup(id.Code)
	r := &envelope.Report{Key: envelope.RoutingKey(s.Sender, kind.Level, kind.Class, id.Code), Body: file.Body}
	r.Header = envelope.Header{
		Sender: s.Sender, Receiver: s.Receiver, Centre: s.Centre, Code: id.Code, Station: id.Station,
		OTime: envelope.FormatOTime(id.Time), BBB: id.Mark, FileName: file.Name, Lane: kind.Lane,
	}
	if id.Urgent {
		r.Lane = envelope.LaneUrgent
	}
	if r.Lane == envelope.LaneLive && (file.Backlog || len(r.Body) > envelope.LargeBody) {
		r.Lane = envelope.LaneBacklog
	}
	if file.Incomplete != "" {
		r.Extra = amqp.Table{envelope.IncompleteHeader: file.Incomplete}
		id.Warnings = append(id.Warnings, "it goes as it is, marked "+envelope.IncompleteHeader+": "+file.Incomplete)
	}
	entry := spool.Entry{Report: r, Rank: kind.Rank}
	if large := file.Large; large != nil {
		r.SetLarge(large.Size, large.Digest)
		r.Lane, entry.Copy = envelope.LaneBacklog, large.Copy
	}
	return Draft{entry, id.Rules, id.Warnings}, r.Seal(time.Now())
}

// DraftAsIs is Draft for a file that is not held until it is whole.
func (s *Settings) DraftAsIs(c *catalog.Catalog, file Submission) (Draft, error) {
	if _, lacks := file.Ended(c); lacks != nil {
		file.Incomplete = lacks.Error()
	}
	return s.Draft(c, file)
}
