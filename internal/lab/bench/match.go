package bench

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/report/match"
)

// A country is 70,000 stations in 31 provinces, with reports and subscriptions drawn from it.
type country struct {
	*rand.Rand
	ids    []string
	places map[string]place
	codes  []string
}

// place and plainReport are what a filter reads when expr evaluates it.
type place struct {
	Lat    float64 `expr:"lat"`
	Lon    float64 `expr:"lon"`
	centre string
}

type plainReport struct {
	IIIII, TYPE, CCCC, BBB, Lane, FileName string
	Station                                place `expr:"station"`
}

func newCountry(seed uint64) country {
	c := country{Rand: rand.New(rand.NewPCG(seed, 0)), places: map[string]place{}}
	for i := range 70000 {
		c.ids = append(c.ids, fmt.Sprintf("%c%04d", 'A'+i/10000, i%10000))
		c.places[c.ids[i]] = place{
			float64(200000+c.IntN(300000)) / 1e4,
			float64(800000+c.IntN(500000)) / 1e4,
			fmt.Sprintf("BE%02d", i*31/70000),
		}
	}
	for i := range 60 {
		c.codes = append(c.codes, fmt.Sprintf("%c.%04d.%04d.R001", "ABDEGJ"[i/10], 1+i%10/5, i))
	}
	return c
}

// lookup spells a coordinate on each call, as the station list does.
func (c country) lookup(station, attribute string) string {
	if attribute == "lat" {
		return strconv.FormatFloat(c.places[station].Lat, 'f', -1, 64)
	}
	return strconv.FormatFloat(c.places[station].Lon, 'f', -1, 64)
}

func (c country) station() string { return c.ids[c.IntN(len(c.ids))] }

// code favours the first few, as both traffic and interest do.
func (c country) code() string { return c.codes[c.IntN(1+c.IntN(len(c.codes)))] }

func (c country) filter() string {
	near := c.IntN(len(c.ids) - 50)
	at, code := c.places[c.ids[near]], c.code()
	switch kind := c.IntN(100); {
	case kind < 45:
		return fmt.Sprintf(`IIIII in ["%s"] and TYPE startsWith %q`,
			strings.Join(c.ids[near:near+2+c.IntN(20)], `", "`), code[:6])
	case kind < 60:
		return fmt.Sprintf(`IIIII == %q or IIIII == %q`, c.station(), c.station())
	case kind < 75:
		return fmt.Sprintf(`CCCC in [%q, %q] and TYPE == %q and not (BBB startsWith "RR")`,
			at.centre, c.places[c.station()].centre, code)
	case kind < 90:
		side := 0.2 + 2*c.Float64()
		return fmt.Sprintf(`%.2f <= station.lat <= %.2f and %.2f <= station.lon <= %.2f and TYPE startsWith %q`,
			at.Lat, at.Lat+side, at.Lon, at.Lon+side, code[:6])
	case kind < 95:
		return fmt.Sprintf(`IIIII >= %q and IIIII <= %q and FileName endsWith ".BIN"`, c.ids[near], c.ids[near+49])
	default:
		return fmt.Sprintf(`Lane == "urgent" and CCCC == %q`, at.centre)
	}
}

func (c country) report() *envelope.Report {
	id := c.station()
	h := envelope.Header{
		Station:  id,
		Code:     c.code(),
		Centre:   c.places[id].centre,
		Lane:     envelope.LaneLive,
		FileName: "Z_SURF_I_" + id + "_O_AWS_FTM.BIN",
	}
	if c.IntN(100) == 0 {
		h.Lane = envelope.LaneUrgent
	}
	return &envelope.Report{Header: h}
}

// A matching is one seed's filters, indexed, and its reports.
type matching struct {
	country
	sources []string
	reports []*envelope.Report
	index   *match.Matcher
	built   time.Duration
}

func newMatching(seed uint64, subscriptions, reports int) (m matching, err error) {
	m.country = newCountry(seed)
	for range reports {
		m.reports = append(m.reports, m.report())
	}
	filters, began := make([]*match.Filter, subscriptions), time.Now()
	for i := range filters {
		m.sources = append(m.sources, m.filter())
		if filters[i], err = match.Parse(m.sources[i]); err != nil {
			return m, err
		}
	}
	m.index, m.built = match.New(m.lookup, filters...), time.Since(began)
	return m, nil
}

func (m matching) indexed() (rate, matches float64) {
	var found []int
	began := time.Now()
	for _, r := range m.reports {
		found = m.index.Match(r, found)
		matches += float64(len(found))
	}
	return float64(len(m.reports)) / time.Since(began).Seconds(), matches / float64(len(m.reports))
}

// plain runs every filter, compiled by expr, on every report, and fails if the index finds anything else.
func (m matching) plain() (rate float64, err error) {
	programs := make([]*vm.Program, len(m.sources))
	for i, source := range m.sources {
		if programs[i], err = expr.Compile(source, expr.Env(plainReport{}), expr.AsBool()); err != nil {
			return 0, err
		}
	}
	var machine vm.VM
	began := time.Now()
	for _, r := range m.reports {
		env, want := &plainReport{r.Station, r.Code, r.Centre, r.BBB, r.Lane, r.FileName, m.places[r.Station]}, []int{}
		for i, program := range programs {
			if result, err := machine.Run(program, env); err != nil {
				return 0, err
			} else if result == true {
				want = append(want, i)
			}
		}
		if got := m.index.Match(r, nil); !slices.Equal(got, want) {
			return 0, fmt.Errorf("for %+v the index finds %v, and expr %v", r.Header, got, want)
		}
	}
	return float64(len(m.reports)) / time.Since(began).Seconds(), nil
}

func matchRow(_ context.Context, b *Bench) error {
	b.Note("one goroutine; 45% of the filters name 2 to 21 stations and a group of codes, 15% two stations, " +
		"15% two provinces and a code, 15% an area, 5% a range of stations, 5% a province's urgent reports")
	const subscriptions, cost, growth = 10000, "µs a report", "time for 10 times the subscriptions, times"
	return b.Measure(Case{
		Name:         "10,000 subscriptions",
		BaselineName: "expr on each filter",
		Targets: []Target{
			{Figure: cost, AtMost: 5},
			{Figure: rateFigure, Ratio: true, AtLeast: 50},
			{Figure: growth, AtMost: 5},
		},
		Metrelay: func(seed uint64) ([]Figure, error) {
			few, fewErr := newMatching(seed, subscriptions/10, b.Size(300000))
			fewRate, _ := few.indexed()
			m, err := newMatching(seed, subscriptions, b.Size(300000))
			if err := cmp.Or(fewErr, err); err != nil {
				return nil, err
			}
			rate, matches := m.indexed()
			return []Figure{
				{rateFigure, rate},
				{cost, 1e6 / rate},
				{"matches a report", matches},
				{growth, fewRate / rate},
				Milliseconds("parse and index", m.built),
			}, nil
		},
		Baseline: func(seed uint64) ([]Figure, error) {
			m, err := newMatching(seed, subscriptions, b.Size(500))
			if err != nil {
				return nil, err
			}
			rate, err := m.plain()
			return []Figure{{rateFigure, rate}}, err
		},
	})
}
