// Package envelope is metrelay's wire contract: a report, its headers, its
// routing key and the forms in which messages carry it.
//
// A consumer calls [Unpack] on what it receives. A publisher calls
// [Report.Seal] once and then [Report.Publishing] for each attempt.
package envelope

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/google/uuid"
	amqp "github.com/rabbitmq/amqp091-go"
)

// A Report is one observation file and what is known about it.
type Report struct {
	Header
	// Key is the routing key; see [RoutingKey].
	Key string
	// Extra holds the headers that the contract does not name.
	Extra amqp.Table
	// Properties are the sender's AMQP properties, or nil if it set none.
	Properties *Properties
	// Body is the file's bytes, without the prefix of the cts2 form.
	Body []byte
}

// Properties are the sender's AMQP properties. All but Expiration pass through unchanged.
type Properties struct {
	ContentType, ContentEncoding, CorrelationID string
	ReplyTo, Expiration, Type, AppID            string
	Priority                                    uint8
	Timestamp                                   time.Time
}

// Lanes, the values of the Lane header. A lower lane never delays a higher one.
const (
	LaneUrgent  = "urgent"
	LaneLive    = "live"
	LaneBacklog = "backlog"
)

// Headers that few reports have, and that are kept in [Report.Extra].
const (
	// RevisedHeader marks a file that had other contents before. Its value is the
	// report's SendTime, so a file that returns to earlier contents is no repeat.
	RevisedHeader = "Revised"
	// IncompleteHeader marks a file that was sent before it was whole. Its value says what it lacked.
	IncompleteHeader = "Incomplete"
)

// LargeBody is the size above which a report travels as backlog, unless it is urgent.
const LargeBody = 256 << 10

// National is the national centre, and the default Receiver.
const National = "BABJ"

// RoutingKey returns R.<sender>.<level>.<class>.<code>.
func RoutingKey(sender, level, class, code string) string {
	return "R." + sender + "." + level + "." + class + "." + code
}

// KeySender returns the second word of a routing key: the account that the
// broker let publish under it.
func KeySender(key string) string {
	_, rest, _ := strings.Cut(key, ".")
	sender, _, _ := strings.Cut(rest, ".")
	return sender
}

// Digest returns the SHA256 header for a file's bytes.
func Digest(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

// FileDigest is the [Digest] of the Body or, for a large file, its SHA256.
func (r *Report) FileDigest() string {
	if r.IsLarge() && len(r.Body) == 0 {
		return r.SHA256
	}
	return Digest(r.Body)
}

// Seal gives a new report its UUID, digest and SendTime, fills in the headers
// that have a default, and validates it. Store the result, so that a retry
// sends the same report.
func (r *Report) Seal(now time.Time) error {
	id, err := uuid.NewV7()
	if err != nil {
		return err
	}
	r.UUID, r.SHA256, r.SendTime = id.String(), r.FileDigest(), FormatStamp(now)
	setDefault(&r.Lane, LaneLive)
	r.fillDefaults()
	return r.Validate()
}

func (r *Report) fillDefaults() {
	setDefault(&r.Ver, "3")
	setDefault(&r.TypeTag, "1")
	setDefault(&r.Receiver, National)
	setDefault(&r.Sender, KeySender(r.Key))
}

func setDefault(field *string, value string) {
	if *field == "" {
		*field = value
	}
}

// Identity is equal for a report and its repeats, whatever their UUIDs, and
// differs for a correction, a revision or a resend.
func (r *Report) Identity() [16]byte {
	var buf [256]byte
	sum := sha256.Sum256(r.appendIdentity(buf[:0]))
	return [16]byte(sum[:16])
}

func (r *Report) appendIdentity(b []byte) []byte {
	for _, field := range [...]string{r.Code, r.Source(), r.OTime, r.FileName, r.SHA256, r.BBB, r.Resend} {
		b = append(append(b, field...), 0)
	}
	if r.IsPiece() {
		b = append(append(b, r.Get(digestHeader)...), r.Get(numberHeader)+"\x00"...)
	}
	revised, _ := r.Extra[RevisedHeader].(string)
	return append(b, revised...)
}

// IsUrgent reports whether the report is in the urgent lane.
func (r *Report) IsUrgent() bool { return r.Lane == LaneUrgent }

// Source is the report's station or, if it covers many or names none, its sender.
func (h *Header) Source() string {
	if h.Station != "" {
		return h.Station
	}
	return h.Sender
}

// Get returns a header by its name on the wire, or "" if it is absent or no string.
func (r *Report) Get(name string) string {
	if field := r.Field(name); field != nil {
		return *field
	}
	value, _ := r.Extra[name].(string)
	return value
}
