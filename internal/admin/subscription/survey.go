package subscription

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/centre/downlink"
	"github.com/metrelay/metrelay/internal/centre/journal"
	"github.com/metrelay/metrelay/internal/report/match"
	"github.com/metrelay/metrelay/internal/report/stationlist"
)

// examples is how many of its newest reports a tally names.
const examples = 5

// A Survey is what passed in a period: the registry of what is being published, and each subscription's part of it.
// It is read from the journal's headers when someone asks, so that it costs the flow of reports nothing.
type Survey struct {
	Topic   string    `json:"topic"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
	Reports int       `json:"reports"`
	// Stationless counts the reports that carry no station.
	Stationless int         `json:"stationless"`
	Codes       []Published `json:"codes"`
	// Unreadable counts the damaged entries, whose reports are left out.
	Unreadable int `json:"unreadable,omitempty"`

	tallies map[string]*Tally
}

// Published is what was seen of one data code.
type Published struct {
	Code      string    `json:"code"`
	Reports   int       `json:"reports"`
	Bytes     int64     `json:"bytes"`
	PerMinute float64   `json:"per_minute"`
	Last      time.Time `json:"last"`
	Centres   []string  `json:"centres"`
	Senders   []string  `json:"senders"`
}

// A Tally is what a subscription's present filter matches in a survey's period.
type Tally struct {
	Reports int   `json:"reports"`
	Bytes   int64 `json:"bytes"`
	// InTime counts those that dispatch passed on within the deadline, if there is one.
	InTime int `json:"in_time"`
	// Examples are the file names of the newest.
	Examples []string `json:"examples"`
}

// Annotate gives each subscription its tally.
func (s *Survey) Annotate(list []Status) {
	for i := range list {
		list[i].Recent = s.tallies[list[i].Name]
	}
}

type surveyor struct {
	*Survey
	list      []Status
	matcher   *match.Matcher
	wishes    downlink.Wishes
	matched   []int
	codes     map[string]*Published
	sightings map[sighting]bool
}

type sighting struct{ code, centre, sender string }

// Survey reads the journal from a time up to the present. A filter that needs a station list gets no tally without one.
func (o Office) Survey(ctx context.Context, since time.Time, list []Status, roll *stationlist.List) (*Survey, error) {
	s := surveyor{
		Survey: &Survey{Topic: o.Names.Topic, Since: since.UTC(), Codes: []Published{}, tallies: map[string]*Tally{}},
		list:   list, codes: map[string]*Published{}, sightings: map[sighting]bool{},
	}
	filters, wishes := make([]*match.Filter, len(list)), map[string][]string{}
	largeWishes := map[string][]string{}
	for i, sub := range list {
		var err error
		if filters[i], err = match.Parse(sub.Filter); err != nil {
			return nil, err
		}
		wishes[sub.Name], largeWishes[sub.Name] = sub.Wishes, sub.LargeWishes
		if roll != nil || !filters[i].NeedsStationList() {
			s.tallies[sub.Name] = &Tally{Examples: []string{}}
		}
	}
	s.matcher, s.wishes = match.New(roll.Attribute, filters...), downlink.NewWishes(wishes, largeWishes, roll.Attribute)

	end, err := o.Journal().Since(ctx, since.Add(-time.Minute), func(e *journal.Entry) error {
		s.add(e)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.finish(end.Time), nil
}

func (s *surveyor) add(e *journal.Entry) {
	if !e.Kind.Passed() || e.Time.Before(s.Since) {
		return
	}
	reports, lengths, err := e.Headers()
	if err != nil {
		s.Unreadable++
		return
	}
	for place, r := range reports {
		s.register(r, lengths[place], e.Time)
		s.matched = s.matcher.Match(r, s.matched)
		for _, i := range s.matched {
			sub, t := &s.list[i], s.tallies[s.list[i].Name]
			if t == nil || !s.gets(sub, e, r) {
				continue
			}
			t.Reports, t.Bytes = t.Reports+1, t.Bytes+lengths[place]
			t.Examples = append(slices.Delete(t.Examples, 0, len(t.Examples)/examples), r.FileName)
			// When a subscriber that was behind got its report is not known, so that one counts as late.
			late := e.Late[sub.Name].Has(place) || e.Owed[sub.Name].Has(place)
			if sub.Deadline > 0 && !late && within(r, e.Time, time.Duration(sub.Deadline)) {
				t.InTime++
			}
		}
	}
}

func (s *surveyor) gets(sub *Status, e *journal.Entry, r *envelope.Report) bool {
	if sub.Province {
		return s.wishes.Want(sub.Name, r)
	}
	return (sub.Remote || !e.Fetched) && (sub.Large || !r.IsLarge())
}

func within(r *envelope.Report, passed time.Time, deadline time.Duration) bool {
	sent, err := envelope.ParseTime(cmp.Or(r.Resend, r.SendTime))
	return err == nil && passed.Sub(sent) <= deadline
}

func (s *surveyor) register(r *envelope.Report, length int64, at time.Time) {
	s.Reports++
	if r.Station == "" {
		s.Stationless++
	}
	p := s.codes[r.Code]
	if p == nil {
		p = &Published{Code: r.Code}
		s.codes[r.Code] = p
	}
	p.Reports, p.Bytes, p.Last = p.Reports+1, p.Bytes+length, at
	if seen := (sighting{r.Code, r.Centre, r.Sender}); !s.sightings[seen] {
		// A header shares its memory with the whole entry.
		seen = sighting{p.Code, strings.Clone(r.Centre), strings.Clone(r.Sender)}
		s.sightings[seen], p.Centres, p.Senders = true, append(p.Centres, seen.centre), append(p.Senders, seen.sender)
	}
}

func (s *surveyor) finish(until time.Time) *Survey {
	s.Until = until
	for _, code := range slices.Sorted(maps.Keys(s.codes)) {
		p := s.codes[code]
		slices.Sort(p.Centres)
		slices.Sort(p.Senders)
		p.Centres, p.Senders = slices.Compact(p.Centres), slices.Compact(p.Senders)
		p.PerMinute = float64(p.Reports) / max(until.Sub(s.Since), time.Second).Minutes()
		s.Codes = append(s.Codes, *p)
	}
	return s.Survey
}
