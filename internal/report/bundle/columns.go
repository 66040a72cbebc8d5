package bundle

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/metrelay/metrelay/envelope"
)

// A column is one header of all the reports. Each value starts with a number:
const (
	sameAsLast = 0
	// asText is followed by how many bytes it shares with the last value, and the rest.
	asText = 1
	// asNumber and above is the zigzag difference from the last number, for times and UUIDs.
	asNumber = 2
)

type column struct {
	field func(*envelope.Report) *string
	// number is how values are read as numbers, if they can be.
	number numbering
	// quotes are earlier columns whose values this one's often contain.
	quotes []func(*envelope.Report) *string
}

// columns lists the columns in their stored order.
func columns() []column {
	type report = *envelope.Report
	sender := func(r report) *string { return &r.Sender }
	station := func(r report) *string { return &r.Station }
	code := func(r report) *string { return &r.Code }
	otime := func(r report) *string { return &r.OTime }
	return []column{
		{field: func(r report) *string { return &r.Ver }},
		{field: func(r report) *string { return &r.TypeTag }},
		{field: func(r report) *string { return &r.Receiver }},
		{field: func(r report) *string { return &r.Centre }},
		{field: func(r report) *string { return &r.BBB }},
		{field: func(r report) *string { return &r.Lane }},
		{field: code},
		{field: otime},
		{field: station},
		{field: sender, quotes: []func(report) *string{station}},
		{field: func(r report) *string { return &r.Key }, quotes: []func(report) *string{sender, code}},
		{field: func(r report) *string { return &r.FileName }, quotes: []func(report) *string{station, otime}},
		{field: func(r report) *string { return &r.UUID }, number: uuids{}},
		{field: func(r report) *string { return &r.SendTime }, number: stamps{}},
		{field: func(r report) *string { return &r.RelayTime }, number: stamps{}},
		{field: func(r report) *string { return &r.IngestTime }, number: stamps{}},
		{field: func(r report) *string { return &r.Resend }, number: stamps{}},
	}
}

// marks stand for a column's quotes. No valid header holds a NUL.
const marks = "\x00a\x00b"

func mark(i int) string { return marks[2*i : 2*i+2] }

// minQuote keeps a quote longer than its mark.
const minQuote = 3

// quote replaces quotes from left to right, so that none is found within a mark.
func (c column) quote(r *envelope.Report) string {
	done, rest := "", *c.field(r)
	for i, quoted := range c.quotes {
		if before, after, found := strings.Cut(rest, *quoted(r)); found && len(*quoted(r)) >= minQuote {
			done, rest = done+before+mark(i), after
		}
	}
	return done + rest
}

func (c column) unquote(r *envelope.Report, value string) string {
	for i, quoted := range c.quotes {
		if value == mark(i) {
			return *quoted(r)
		}
		value = strings.Replace(value, mark(i), *quoted(r), 1)
	}
	return value
}

// A columnWriter keeps random bytes apart as noise, where they spoil no compression.
type columnWriter struct{ text, noise []byte }

func (w *columnWriter) write(reports []*envelope.Report, digests bool) {
	for _, c := range columns() {
		w.column(c, reports)
	}
	for _, r := range reports {
		w.text = binary.AppendUvarint(w.text, uint64(len(r.Body)))
	}
	for _, r := range reports {
		w.text = appendBytes(w.text, appendOthers(nil, r))
		if digests {
			var digest [digestSize]byte
			// Unpack refuses a wrong one.
			_, _ = hex.Decode(digest[:], []byte(r.SHA256[:min(len(r.SHA256), 2*digestSize)]))
			w.noise = append(w.noise, digest[:]...)
		}
	}
}

func (w *columnWriter) column(c column, reports []*envelope.Report) {
	last, lastNumber := "", int64(0)
	for _, r := range reports {
		value := c.quote(r)
		if value == last {
			w.text = append(w.text, sameAsLast)
		} else if number, ok := w.asNumber(c, value); ok {
			w.text = binary.AppendUvarint(w.text, asNumber+zigzag(number-lastNumber))
			lastNumber = number
		} else {
			shared := 0
			for shared < min(len(value), len(last)) && value[shared] == last[shared] {
				shared++
			}
			w.text = appendBytes(binary.AppendUvarint(append(w.text, asText), uint64(shared)), value[shared:])
		}
		last = value
	}
}

func (w *columnWriter) asNumber(c column, value string) (int64, bool) {
	if c.number == nil {
		return 0, false
	}
	return c.number.split(value, &w.noise)
}

const digestSize = 32

type columnReader struct {
	text, noise reader
	// room is what is left of the limit, checked as it goes: a few bytes can stand for a long value.
	room int
}

func (c *columnReader) read(count int, digests bool) (reports []*envelope.Report, lengths []int, err error) {
	block := make([]envelope.Report, count)
	reports, lengths = make([]*envelope.Report, count), make([]int, count)
	for i := range block {
		reports[i] = &block[i]
	}
	c.room = MaxSize - count*reportOverhead
	for _, col := range columns() {
		c.column(col, reports)
	}
	for i := range lengths {
		length := c.text.uvarint()
		if length > envelope.MaxBody {
			return nil, nil, errTooLarge
		}
		if lengths[i] = int(length); count > 1 {
			c.spend(lengths[i])
		}
	}
	for _, r := range reports {
		if others := c.text.bytes(); len(others) > 0 && c.spend(len(others)) {
			if err := readOthers(others, r); err != nil {
				return nil, nil, err
			}
		}
		if digests {
			r.SHA256 = hex.EncodeToString(c.noise.take(digestSize))
		}
	}
	return reports, lengths, errors.Join(c.text.err, c.noise.err)
}

func (c *columnReader) spend(size int) bool {
	if c.room -= size; c.room < 0 {
		c.text.fail(errTooLarge)
	}
	return c.room >= 0
}

func (c *columnReader) column(col column, reports []*envelope.Report) {
	last, lastNumber := "", int64(0)
	for _, r := range reports {
		switch tag := c.text.uvarint(); {
		case tag == sameAsLast:
		case tag == asText:
			last = last[:min(c.text.uvarint(), uint64(len(last)))] + string(c.text.bytes())
		case col.number == nil:
			c.text.fail(errors.New("a number stands among text"))
		default:
			lastNumber += unzigzag(tag - asNumber)
			last = col.number.join(lastNumber, &c.noise)
		}
		if c.text.err != nil {
			return
		}
		*col.field(r) = col.unquote(r, last)
		c.spend(len(*col.field(r)))
	}
}
