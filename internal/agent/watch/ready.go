package watch

import (
	"fmt"
	"time"

	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/report/identify"
)

const (
	reasonOpen     = "a program has it open for writing"
	reasonChanging = "it keeps changing"
)

// A candidate is a file that has been seen and not yet taken.
type candidate struct {
	sighting
	stamp   spool.Stamp
	since   time.Time // from when it has had contents that are not sent
	changed time.Time
	due     time.Time // for the next look
	rested  time.Time // when it may be read again
	reason  string    // why it is held; "" while it only settles
	logged  bool
	// unsendable says that the last look found nothing that could be sent, however long the wait.
	unsendable bool
}

// A verdict says when a file is to be sent.
type verdict struct {
	wait time.Duration // it is sent now unless this is above 0
	// flaw is why the file is not whole, if it is not. It is shown during the wait, and marks the report after it.
	flaw string
}

// judge applies the manual's table "When a file is sent".
func (w *Watcher) judge(c *candidate, s snapshot, now time.Time) verdict {
	unknown := s.writer == writerHidden || s.writer == writerDenied
	isOpen := s.writer == writerOpen || unknown && c.events&written != 0
	isClosed := s.writer == writerNone || unknown && c.events&(closed|renamed) != 0
	ended, lacks := s.Ended(w.Catalog)
	settled := w.Settle - now.Sub(c.changed)

	var v verdict
	switch {
	case lacks != nil:
		v = verdict{wait: w.Hold, flaw: lacks.Error()}
	case isOpen && ended: // Some programs never close their file, and its whole messages should not be late.
		v = verdict{wait: settled, flaw: reasonOpen}
	case isOpen:
		v = verdict{wait: w.Hold, flaw: reasonOpen}
	case ended, c.events&renamed != 0:
		return verdict{}
	default:
		v = verdict{wait: settled}
	}
	if v.flaw == "" && v.wait > 0 && c.changed.Sub(c.since) > w.Settle {
		v.flaw = reasonChanging
	}
	switch {
	case v.wait <= 0:
	case isClosed && isRemoving(c.path): // It must not be sent after the file that now has its name.
		v.wait = 0
	case s.Large == nil && w.identify(s.File).Urgent:
		v.wait = w.Settle - now.Sub(c.since)
		if isClosed {
			v.wait = 0
		}
	case v.flaw != "":
		v.wait = min(v.wait, w.Hold-now.Sub(c.since))
	}
	return v
}

// heldFor is what the status says of a file that waits for a verdict.
func (w *Watcher) heldFor(v verdict) string {
	if v.flaw == "" {
		return ""
	}
	return fmt.Sprintf("%s; while that lasts, it is sent as it is every %s", v.flaw, settings.Duration(w.Hold))
}

func (w *Watcher) identify(f File) identify.Result {
	return identify.File(w.Catalog, f.Name, f.Body, f.Modified, identify.Facts{})
}

// wasSent reports whether a file's record stands for the file as it is now.
func (w *Watcher) wasSent(known, now *spool.File, f File) bool {
	switch {
	case known == nil || known.Digest != now.Digest:
		return false
	case known.Stamp == now.Stamp:
		return true
	case isRemoving(now.Path): // The rename has given it a new time of change.
		return known.Modified == now.Modified
	case w.tidies(): // It may be a new file, and will be removed.
		return false
	case known.Modified == now.Modified:
		return true
	}
	// The same bytes are a new observation where only the file's date tells its time.
	before := f
	before.Modified = time.Unix(0, known.Modified)
	return w.identify(before).Time.Equal(w.identify(f).Time)
}
