package agent

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/program/when"
)

// A Desk is what an agent does for commands. Its methods have the shape that net/rpc asks for.
type Desk struct{ a *agent }

// A Receipt is what became of one file.
type Receipt struct {
	ID       spool.ID `json:"-"` // 0 if it was not taken
	Name     string   `json:"-"`
	UUID     string   `json:"uuid,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Error    string   `json:"error,omitempty"`
}

// Status gives the agent's state.
func (d *Desk) Status(_ int, status *Status) (err error) {
	*status, err = d.a.status()
	return err
}

// Unconfirmed are the reports, of some, that the broker has not confirmed.
type Unconfirmed struct {
	Waiting []spool.ID
	// Lost says why each of these has left the spool unsent.
	Lost map[spool.ID]string
}

// Unconfirmed gives those of ids that are not confirmed.
func (d *Desk) Unconfirmed(ids []spool.ID, u *Unconfirmed) (err error) {
	u.Waiting, err = d.a.spool.Waiting(ids)
	u.Lost = map[spool.ID]string{}
	d.a.discarded.Range(func(id, reason any) bool {
		if slices.Contains(ids, id.(spool.ID)) && !slices.Contains(u.Waiting, id.(spool.ID)) {
			u.Lost[id.(spool.ID)] = reason.(string)
		}
		return true
	})
	return err
}

// Submit gives a receipt for each file. Those with an id are on disk.
func (d *Desk) Submit(files []Submission, receipts *[]Receipt) error {
	*receipts = make([]Receipt, len(files))
	var entries []spool.Entry
	var drafted []*Receipt
	for i, file := range files {
		draft, err := d.a.DraftAsIs(d.a.catalog, file)
		if err != nil {
			(*receipts)[i].Error = err.Error()
			continue
		}
		(*receipts)[i] = Receipt{UUID: draft.Report.UUID, Warnings: draft.Warnings}
		entries, drafted = append(entries, draft.Entry), append(drafted, &(*receipts)[i])
	}
	d.add(entries, drafted)
	return nil
}

// MakeRoom readies the spool for the copy of a large file. It waits for as long as others are leaving.
func (d *Desk) MakeRoom(size int64, _ *int) error {
	for {
		err := d.a.spool.MakeRoom(size)
		status, statusErr := d.a.status()
		if !errors.Is(err, spool.ErrFull) || statusErr != nil || cmp.Or(status.Stuck, status.LargeStuck) != "" {
			return err
		}
		time.Sleep(10 * pollEvery)
	}
}

// add waits for room in a full spool for as long as reports are leaving.
func (d *Desk) add(entries []spool.Entry, receipts []*Receipt) {
	for len(entries) > 0 {
		ids, err := d.a.spool.Add(entries)
		for i, id := range ids {
			receipts[i].ID = id
		}
		entries, receipts = entries[len(ids):], receipts[len(ids):]
		if status, statusErr := d.a.status(); errors.Is(err, spool.ErrFull) && statusErr == nil && status.Stuck == "" {
			time.Sleep(pollEvery)
		} else if err != nil {
			for _, receipt := range receipts {
				receipt.Error = err.Error()
			}
			return
		}
	}
}

// A Query picks sent reports. Each field that is set must match.
type Query struct {
	Observed when.Span
	Codes    []string // codes, or their first levels
	Stations []string
	Names    []string // file names or patterns
	// Stamp is the Resend header for all of them.
	Stamp string
	After spool.ID
}

func (q *Query) matches(r *envelope.Report) bool {
	observed, _ := envelope.ParseTime(r.OTime) // it was checked when the report was sealed
	oneOf := func(wanted []string, got string, match func(want, got string) bool) bool {
		return len(wanted) == 0 || slices.ContainsFunc(wanted, func(want string) bool {
			return strings.EqualFold(want, got) || match(strings.ToUpper(want), strings.ToUpper(got))
		})
	}
	glob := func(want, got string) bool {
		ok, _ := path.Match(want, got)
		return ok
	}
	return r.Resend == "" && q.Observed.Holds(observed) && oneOf(q.Names, r.FileName, glob) &&
		oneOf(q.Stations, r.Station, glob) &&
		oneOf(q.Codes, r.Code, func(want, got string) bool { return strings.HasPrefix(got, want+".") })
}

// Resent is one step of a resend.
type Resent struct {
	Receipts []Receipt
	Last     spool.ID // the next step's After; 0 at the end
}

// Resend spools again what matches among the next few sent reports, as backlog.
func (d *Desk) Resend(q Query, resent *Resent) error {
	items, err := d.a.spool.Sent(q.After)
	if err != nil {
		return err
	}
	var entries []spool.Entry
	var gone []Receipt
	for _, it := range items {
		if resent.Last = it.ID; !q.matches(it.Report) {
			continue
		}
		if it.Report.IsLarge() && !d.a.spool.HasCopy(it.Report) {
			gone = append(gone, Receipt{
				Name:  it.Report.FileName,
				Error: `its copy is no longer kept; "station-client send" sends the file itself`,
			})
			continue
		}
		it.Report.Resend, it.Report.Lane = q.Stamp, envelope.LaneBacklog
		// It keeps its SendTime, by which consumers put the versions of a file in order.
		sent, err := envelope.ParseTime(it.Report.SendTime)
		if err != nil {
			return err
		}
		if err := it.Report.Seal(sent); err != nil {
			return err
		}
		entries = append(entries, spool.Entry{Report: it.Report, Rank: max(it.Rank, 1)})
		resent.Receipts = append(resent.Receipts, Receipt{Name: it.Report.FileName, UUID: it.Report.UUID})
	}
	receipts := make([]*Receipt, len(entries))
	for i := range receipts {
		receipts[i] = &resent.Receipts[i]
	}
	d.add(entries, receipts)
	resent.Receipts = append(resent.Receipts, gone...)
	return nil
}
