package large

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/program/alarm"
)

const (
	// A file is overdue when no piece has come for stillFor. Its alarm, like that for untaken files, lasts noticeFor.
	stillFor  = time.Hour
	noticeFor = 24 * time.Hour
)

// Progress is how far a large file has come.
type Progress struct {
	FileName string `json:"file_name"`
	UUID     string `json:"uuid"`
	Sender   string `json:"sender"`
	Size     int64  `json:"size"`
	Pieces   int    `json:"pieces"`
	// Arrived counts the pieces that have passed this tier, and Uplinked those that the national centre has confirmed.
	Arrived  int       `json:"arrived"`
	Uplinked int       `json:"uplinked"`
	Moved    time.Time `json:"moved"`
	Overdue  bool      `json:"overdue"`
}

// UnderWay returns the unfinished files, the stillest first. It reports false unless this server is following them.
func (t *Tracker) UnderWay() ([]Progress, bool) {
	if files := t.underWay.Load(); files != nil {
		return *files, true
	}
	return nil, false
}

func (s *tracking) show(alarms *alarm.Group) {
	files := []Progress{}
	for _, f := range s.state.Files {
		whole, err := f.Report(nil)
		still := time.Since(f.Moved)
		// A repeat can leave a few uplinked pieces of a file that is finished. The uplink has alarms of its own.
		if err != nil || f.Offsets == nil && still > stillFor {
			continue
		}
		files = append(files, Progress{
			FileName: f.FileName, UUID: f.UUID, Sender: f.Sender, Size: whole.Size(), Pieces: whole.Pieces(),
			Arrived: cmp.Or(len(f.Offsets), whole.Pieces()), Uplinked: f.Uplinked.Len(),
			Moved: f.Moved, Overdue: still > stillFor,
		})
	}
	slices.SortFunc(files, func(a, b Progress) int { return a.Moved.Compare(b.Moved) })
	s.underWay.Store(&files)

	found := map[[2]string]string{}
	overdue := slices.DeleteFunc(slices.Clone(files), func(p Progress) bool {
		return !p.Overdue || time.Since(p.Moved) > stillFor+noticeFor
	})
	if len(overdue) > 0 {
		found[[2]string{"unfinished", s.Names.Topic}] = fmt.Sprintf("%d large files have had no piece for an hour, "+
			"among them %s from %s, with %d of its %d; see to that sender and its link",
			len(overdue), overdue[0].FileName, overdue[0].Sender, overdue[0].Arrived, overdue[0].Pieces)
	}
	if c := s.state.Untaken; c != nil {
		found[[2]string{"untaken", s.Names.Topic}] = fmt.Sprintf("no subscriber took %d large files since %s. "+
			"To get them: metctl subscribe --form batch --large --from %[2]s NAME ; "+
			"to download the last, %s: metctl trace --save FILE %s",
			c.Files, c.Since.Format(time.RFC3339), c.FileName, c.UUID)
	}
	if c := s.state.NotSentUp; c != nil {
		found[[2]string{"not-sent-up", s.Names.Topic}] = fmt.Sprintf("%d large files since %s have not gone to the "+
			"national centre, as the uplink is in plain mode; the last is %s. Send them another way, or "+
			"set uplink.mode to bundles and run: metctl replay --upstream --by arrival --from %[2]s",
			c.Files, c.Since.Format(time.RFC3339), c.FileName)
	}
	alarms.Show(found)
}
