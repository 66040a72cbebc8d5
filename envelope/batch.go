package envelope

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
)

// Batch is the form of a message with many reports. For each, its body holds one line of JSON, which is the
// report's [Description] with its size, and then exactly so many bytes. Only a subscriber gets this form.
const Batch Form = "batch"

const (
	// BatchKey is the routing key of a batch.
	BatchKey = "batch"
	// MaxBatch is the most bytes in a batch of more than one report.
	MaxBatch = 256 << 10
)

// ParseForm reads the name of any form that a subscriber can have.
func ParseForm(name string) (Form, error) {
	form := Form(strings.ToLower(name))
	if form != Raw && form != CTS2 && form != Batch {
		return "", fmt.Errorf("the body form %.40q is not raw, cts2 or batch", name)
	}
	return form, nil
}

type batchLine struct {
	Description
	Size *int `json:"size"`
}

// BatchLine returns the line that stands before the report's bytes in a batch, with its newline.
func (r *Report) BatchLine() []byte {
	line, _ := json.Marshal(batchLine{Description: r.Describe(), Size: new(len(r.Body))}) // Any description encodes.
	return append(line, '\n')
}

// Batches puts reports into as few persistent messages as [MaxBatch] allows, and yields each with its reports.
// line is [Report.BatchLine], or a cache of it.
func Batches(reports []*Report, line func(*Report) []byte) iter.Seq2[[]*Report, amqp.Publishing] {
	return func(yield func([]*Report, amqp.Publishing) bool) {
		var pieces [][]byte
		first, size := 0, 0
		emit := func(end int) bool {
			part, body := reports[first:end], bytes.Join(pieces, nil)
			pieces, first, size = pieces[:0], end, 0
			return yield(part, amqp.Publishing{
				Headers: amqp.Table{formHeader: string(Batch)}, MessageId: uuid.NewString(),
				DeliveryMode: amqp.Persistent, Body: body,
			})
		}
		for i, r := range reports {
			head := line(r)
			if i > first && size+len(head)+len(r.Body) > MaxBatch && !emit(i) {
				return
			}
			pieces, size = append(pieces, head, r.Body), size+len(head)+len(r.Body)
		}
		if size > 0 {
			emit(len(reports))
		}
	}
}

// Unpack reads the reports of a message in any form, checks their digests and validates them. Their bodies share
// the message's memory. The error names what is wrong with the message.
func Unpack(d *amqp.Delivery) ([]*Report, error) {
	if !strings.EqualFold(text(d.Headers[formHeader]), string(Batch)) {
		r, err := FromDelivery(d)
		if err != nil {
			return nil, err
		}
		return []*Report{r}, nil
	}
	var reports []*Report
	for rest := d.Body; len(rest) > 0 || reports == nil; {
		r, after, err := cutReport(rest)
		if err != nil {
			return nil, fmt.Errorf("report %d of the batch: %w", len(reports)+1, err)
		}
		reports, rest = append(reports, r), after
	}
	return reports, nil
}

func cutReport(batch []byte) (r *Report, rest []byte, err error) {
	head, rest, _ := bytes.Cut(batch, []byte("\n"))
	var line batchLine
	if err := json.Unmarshal(head, &line); err != nil {
		return nil, nil, fmt.Errorf("its line is not a JSON object: %w", err)
	}
	if line.Size == nil {
		return nil, nil, errors.New("its line has no size")
	}
	size := *line.Size
	if size < 0 || size > len(rest) {
		return nil, nil, fmt.Errorf("its size is %d, but %d bytes follow", size, len(rest))
	}
	if r, err = line.Report(rest[:size:size]); err != nil {
		return nil, nil, err
	}
	return r, rest[size:], r.check("")
}
