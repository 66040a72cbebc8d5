// Package journal is a topic's record of all that passed, kept in a RabbitMQ
// stream. docs/formats.md gives the layout of an entry.
package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/bundle"
)

const format = 1

// Kind says what an entry records.
type Kind string

// The kinds of entry.
const (
	// Delivered holds reports, whole, that dispatch has passed on.
	Delivered Kind = "delivered"
	// Large holds the headers of one large file, all of whose pieces dispatch has passed on.
	Large Kind = "large"
	// Repeated holds the headers of reports that dispatch dropped as repeats.
	Repeated Kind = "repeated"
	// Uplinked holds the headers of reports that the national centre has confirmed.
	Uplinked Kind = "uplinked"
	// Quarantined holds Rejections.
	Quarantined Kind = "quarantined"
	// Heard holds Heartbeats.
	Heard Kind = "heard"
	// Marker holds nothing; see [Journal.Mark].
	Marker Kind = "marker"
)

// A Position is an entry's place. A power cut can take a stream's last entries
// and give their offsets to others, so an offset alone proves nothing.
type Position struct {
	Offset int64  `json:"offset"`
	ID     string `json:"id"`
	// Time is when the server wrote the entry, by its own clock.
	Time time.Time `json:"time"`
}

// An Entry is one message in the journal. Its Offset is known only to a reader.
type Entry struct {
	Position `json:"-"`
	Kind     Kind `json:"kind"`
	// Fetched says that the reports came down from other provinces.
	Fetched bool `json:"fetched,omitempty"`
	// Late names the reports that each subscriber could not be given at once.
	Late map[string]Subset `json:"late,omitempty"`
	// Owed is what the first release wrote in place of Late. Its subscribers had to get those reports from here.
	Owed map[string]Subset `json:"owed,omitempty"`
	// Pieces says where each piece of a Large entry's file stands in the stream of pieces.
	Pieces []int64 `json:"pieces,omitempty"`
	// Given, in that stream, names the subscribers that got the entry's piece.
	Given      []string              `json:"given,omitempty"`
	Heartbeats []*envelope.Heartbeat `json:"heartbeats,omitempty"`
	Rejections []Rejection           `json:"rejections,omitempty"`
	// Bundle is the packed reports of Delivered, Large, Repeated and Uplinked.
	Bundle []byte `json:"-"`
}

// A Rejection is a message that went to quarantine.
type Rejection struct {
	ID     string `json:"id"` // as "metctl quarantine" shows it
	Reason string `json:"reason"`
	Key    string `json:"key"`
	// Header is what could be read of its headers.
	Header envelope.Header `json:"header"`
}

// A Subset is a bitmap over an entry's reports.
type Subset []byte

// With returns the subset with report i added.
func (s Subset) With(i int) Subset {
	for len(s) <= i/8 {
		s = append(s, 0)
	}
	s[i/8] |= 1 << (i % 8)
	return s
}

// Len is the number of its members.
func (s Subset) Len() (n int) {
	for _, b := range s {
		n += bits.OnesCount8(b)
	}
	return n
}

// Has reports whether report i is in the subset.
func (s Subset) Has(i int) bool { return i/8 < len(s) && s[i/8]&(1<<(i%8)) != 0 }

// NewEntry returns an entry of the present time. The reports, if any, must fit one bundle.
func NewEntry(kind Kind, reports ...*envelope.Report) *Entry {
	e := &Entry{Position: Position{ID: uuid.NewString(), Time: time.Now().UTC()}, Kind: kind}
	switch {
	case len(reports) == 0:
	case kind == Delivered:
		e.Bundle = bundle.Pack("", reports, bundle.ForStorage)
	default:
		e.Bundle = bundle.Pack("", reports, bundle.HeadersOnly)
	}
	return e
}

// NewRejections returns Quarantined entries, each of a size that the broker takes.
func NewRejections(rejections []Rejection) (entries []*Entry) {
	for some := range slices.Chunk(rejections, 200) {
		e := NewEntry(Quarantined)
		e.Rejections, entries = some, append(entries, e)
	}
	return entries
}

// Passed reports whether entries of the kind record reports that dispatch has passed on, large or not.
func (k Kind) Passed() bool { return k == Delivered || k == Large }

// Reports returns the reports of a Delivered entry, and none for another kind.
func (e *Entry) Reports() ([]*envelope.Report, error) {
	if e.Kind != Delivered {
		return nil, nil
	}
	b, err := bundle.Unpack(e.Bundle)
	return b.Reports, e.explain(err)
}

// Headers returns an entry's reports without their bodies, and each file's length.
func (e *Entry) Headers() (reports []*envelope.Report, sizes []int64, err error) {
	if len(e.Bundle) == 0 {
		return nil, nil, nil
	}
	b, lengths, err := bundle.Headers(e.Bundle)
	sizes = make([]int64, len(b.Reports))
	for i, r := range b.Reports {
		sizes[i] = max(int64(lengths[i]), r.Size())
	}
	return b.Reports, sizes, e.explain(err)
}

func (e *Entry) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("journal entry %d: %w", e.Offset, err)
}

// firstLine is an entry's JSON, which a newline parts from its bundle.
type firstLine struct {
	Format int       `json:"format"`
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
	*Entry
}

// Encode returns the entry as it is stored.
func (e *Entry) Encode() ([]byte, error) {
	line, err := json.Marshal(firstLine{Format: format, ID: e.ID, Time: e.Time, Entry: e})
	return append(append(line, '\n'), e.Bundle...), err
}

// Decode reads a stored entry. It refuses a newer format, and gives an entry
// of no kind for a message that is no entry, so that one cannot block a reader.
func Decode(stored []byte) (*Entry, error) {
	text, packed, _ := bytes.Cut(stored, []byte("\n"))
	line := firstLine{Entry: &Entry{}}
	err := json.Unmarshal(text, &line)
	if line.Format > format {
		return nil, fmt.Errorf("a journal entry has format %d, and this version reads format %d: upgrade this program",
			line.Format, format)
	}
	if readable := err == nil && line.Format == format; !readable {
		return &Entry{}, nil
	}
	line.Position, line.Bundle = Position{ID: line.ID, Time: line.Time}, packed
	return line.Entry, nil
}

func fromDelivery(d *amqp.Delivery) (*Entry, error) {
	offset, ok := d.Headers[offsetArgument].(int64)
	if !ok {
		return nil, errNoStream
	}
	e, err := Decode(d.Body)
	if err == nil {
		e.Offset = offset
	}
	return e, err
}
