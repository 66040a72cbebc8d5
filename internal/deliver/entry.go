package deliver

import (
	"cmp"
	"time"

	"github.com/metrelay/metrelay/envelope"
)

// maxAhead is how far ahead a time may be and still be believed. Older clients may write local time for UTC.
const maxAhead = 24 * time.Hour

// An entry says which report a file holds. What the index does not know of a file is zero.
type entry struct {
	Series      string // a short digest of the code and the station
	Observation string // a digest of [envelope.Report.Observation]
	Digest      string // of the file's bytes
	Observed    time.Time
	envelope.Version
	// Written is set for a large file. One that has not changed since then is not read again for its digest.
	Written time.Time `json:",omitzero"`
}

func entryOf(r *envelope.Report) entry {
	observed, _ := envelope.ParseTime(r.OTime) // A report without OTime has the zero time.
	return entry{
		Series:      shortDigest(r.Code + " " + r.Source()),
		Observation: envelope.Digest([]byte(r.Observation())),
		Digest:      r.FileDigest(),
		Observed:    observed,
		Version:     r.Version(),
	}
}

func shortDigest(text string) string { return envelope.Digest([]byte(text))[:12] }

// compare returns +1 if e, which arrives now, is newer than held, -1 if it is older, and 0 if they rank equally.
func (e entry) compare(held entry, now time.Time) int {
	switch {
	case e.clockDiffers(held, now):
		return 1 // Only the order of arrival is known.
	case e.Observed.Equal(held.Observed):
		return e.Compare(held.Version)
	case e.datedAhead() || held.datedAhead():
		return cmp.Or(e.Sent.Compare(held.Sent), held.Observed.Compare(e.Observed))
	default:
		return e.Observed.Compare(held.Observed)
	}
}

// clockDiffers reports whether just one of the two was sent by a clock that is far ahead.
func (e entry) clockDiffers(held entry, now time.Time) bool {
	limit := now.Add(maxAhead)
	return e.Sent.After(limit) != held.Sent.After(limit)
}

// datedAhead reports whether the observation time is long after the report was sent.
func (e entry) datedAhead() bool { return e.Observed.After(e.Sent.Add(maxAhead)) }

// matchesUnknown reports whether held, whose observation is not known, agrees with e in all that is known.
func (e entry) matchesUnknown(held entry) bool {
	if held.Observation != "" || held.Digest != e.Digest {
		return false
	}
	return held.Series == "" || held.Series == e.Series && held.Observed.Equal(e.Observed)
}
