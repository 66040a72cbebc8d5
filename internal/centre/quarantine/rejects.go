package quarantine

import (
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

// Rejects are messages on their way into quarantine.
type Rejects struct {
	Messages   []broker.Message
	rejections []journal.Rejection
}

// Add takes what [Quarantine.Reject] returns.
func (r *Rejects) Add(msg broker.Message, rejection journal.Rejection) {
	r.Messages, r.rejections = append(r.Messages, msg), append(r.rejections, rejection)
}

// Entries are their record for the journal.
func (r *Rejects) Entries() []*journal.Entry { return journal.NewRejections(r.rejections) }

// Log names each with its reason.
func (r *Rejects) Log(log zerolog.Logger) {
	for _, rejection := range r.rejections {
		log.Warn().Str("id", rejection.ID).Str("key", rejection.Key).Msgf("quarantined: %s", rejection.Reason)
	}
}
