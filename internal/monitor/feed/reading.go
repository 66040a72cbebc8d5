package feed

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/report/match"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

// probeAfter is how long a cursor's own entry may take to come before the journal's end is marked.
const probeAfter = 2 * time.Second

// A reading is one request's way through the journal.
type reading struct {
	reader *journal.Reader
	filter *match.Filter
	list   *stationlist.List
	since  time.Time
	// at is after the last report that was shown or passed over.
	at cursor
	// passed is when the newest entry that was read was written.
	passed  time.Time
	pending []*journal.Entry
	notices []string
}

// begin finds the first entry, so that even an empty answer has a cursor. The marker makes sure that there is one.
func (f *Feed) begin(ctx context.Context, r *reading, start journal.Start) (err error) {
	if r.reader, err = f.journal.Read(ctx, start); err != nil {
		return err
	}
	end, err := f.journal.Mark(ctx)
	for err == nil && len(r.pending) == 0 {
		r.pending, err = r.reader.Next(ctx)
		for len(r.pending) > 0 && r.pending[0].Time.Before(r.since) && r.pending[0].Offset < end.Offset {
			r.pending = r.pending[1:]
		}
	}
	if err != nil {
		return err
	}
	if r.at = (cursor{entry: r.pending[0].Position}); r.since.IsZero() {
		return nil
	}
	oldest, err := f.journal.First(ctx, journal.Oldest())
	if err == nil && oldest.Offset > 0 && oldest.Time.After(r.since) {
		r.notices = append(r.notices, fmt.Sprintf("what arrived before %s is no longer held",
			oldest.Time.Format(time.RFC3339)))
	}
	return err
}

// resume reads the cursor's own entry again, which proves that nothing after it has been lost.
func (f *Feed) resume(ctx context.Context, r *reading) (err error) {
	if r.reader, err = f.journal.Read(ctx, journal.AtOffset(r.at.entry.Offset)); err != nil {
		return err
	}
	soon, cancel := context.WithTimeout(ctx, probeAfter)
	defer cancel()
	// The broker is slow, or the offset is past the end.
	if r.pending, err = r.reader.Next(soon); errors.Is(err, context.DeadlineExceeded) {
		var end journal.Position
		if end, err = f.journal.Mark(ctx); err == nil && end.Offset >= r.at.entry.Offset {
			r.pending, err = r.reader.Next(ctx)
		}
	}
	if err != nil {
		return err
	}
	if len(r.pending) == 0 || r.pending[0].ID != r.at.entry.ID {
		return answer.Refusal(http.StatusGone,
			errors.New("the journal no longer holds the cursor's place, so reports may have been missed; "+
				"start again without it, and with from= a little before the last report that you have"))
	}
	return nil
}

func (r *reading) noticeGap(e *journal.Entry) {
	if gap, found := r.reader.GapBefore(e); found {
		r.notices = append(r.notices, gap.Error())
	}
}

// noticeLarge says where to get a file that is too large for the feed.
func (r *reading) noticeLarge(e *journal.Entry) {
	if e.Kind != journal.Large {
		return
	}
	files, _, err := e.Headers()
	if err != nil {
		r.notices = append(r.notices, fmt.Sprintf("%v; its large file is left out", err))
	}
	for _, file := range files {
		if r.filter.Matches(file, r.list.Attribute) {
			r.notices = append(r.notices, fmt.Sprintf("%q has %d bytes, too many for the feed; "+
				"get it from /api/v1/report?entry=%d&uuid=%s", file.FileName, file.Size(), e.Offset, file.UUID))
		}
	}
}

// next waits for entries until ctx ends, and shows their reports while show wants more. It reports whether show did.
func (r *reading) next(ctx context.Context, show func(Report) (more bool)) (more bool, err error) {
	if len(r.pending) == 0 {
		if r.pending, err = r.reader.Next(ctx); err != nil {
			return true, err
		}
	}
	for ; len(r.pending) > 0; r.pending = r.pending[1:] {
		e := r.pending[0]
		if e.Offset != r.at.entry.Offset {
			r.noticeGap(e)
			r.at = cursor{entry: e.Position}
		}
		if r.passed = e.Time; r.at.taken == whole {
			continue
		}
		r.noticeLarge(e)
		reports, err := e.Reports()
		if err != nil { // It will read no better next time.
			reports, r.notices = nil, append(r.notices, fmt.Sprintf("%v; its reports are left out", err))
		}
		for r.at.taken < len(reports) {
			report := reports[r.at.taken]
			r.at.taken++
			if r.filter.Matches(report, r.list.Attribute) && !show(reportOf(report)) {
				return false, nil
			}
		}
		r.at.taken = whole
	}
	return true, nil
}
