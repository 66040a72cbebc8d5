package web

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/width"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/monitor"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/program/when"
)

const defaultLimit = 100

// A question is a request's parameters.
type question struct {
	monitor.Query
	*http.Request
	values url.Values
	topic  *monitor.Topic
	zone   *time.Location
}

// ask reads a request's parameters. With no period given, it is the last day.
func (s *Server) ask(r *http.Request) (q question, err error) {
	v, err := answer.Parameters(r,
		strings.Fields("topic zone from to period centre code station search offset limit by format id uuid entry")...)
	q = question{Request: r, values: v, topic: s.Topics[0]}
	if err != nil {
		return q, err
	}
	if name := v.Get("topic"); name != "" {
		i := slices.IndexFunc(s.Topics, func(t *monitor.Topic) bool { return strings.EqualFold(t.Names.Topic, name) })
		if i < 0 {
			return q, answer.NotFound(fmt.Errorf("this server does not serve the topic %q", name))
		}
		q.topic = s.Topics[i]
	}
	upper := func(name string) string { return strings.ToUpper(strings.TrimSpace(v.Get(name))) }
	q.Query = monitor.Query{
		Centre:  upper("centre"),
		Code:    upper("code"),
		Station: upper("station"),
		Search:  width.Fold.String(v.Get("search")),
	}
	for _, step := range []func() error{q.readZone, q.readPeriod, q.readPage} {
		if err := step(); err != nil {
			return q, answer.Invalid(err)
		}
	}
	return q, nil
}

func (q *question) readZone() error {
	switch name := q.values.Get("zone"); strings.ToLower(name) {
	case "", "utc":
		q.zone = time.UTC
	case "beijing", "bjt":
		q.zone = when.Beijing()
	default:
		return fmt.Errorf("the zone %q is neither utc nor beijing", name)
	}
	return nil
}

// readPeriod includes all of the time that "to" names: the whole day, for a date.
func (q *question) readPeriod() error {
	now, period := time.Now().In(q.zone), q.values.Get("period")
	to, err := when.Parse(cmp.Or(q.values.Get("to"), period, "now"), now)
	if err != nil {
		return err
	}
	q.From, q.To = to.End.Add(-when.Day), to.End
	if q.values.Get("to") == "" && to.Start.Equal(to.End) { // A period such as "2h" runs until now.
		q.To = now.UTC()
	}
	if text := cmp.Or(q.values.Get("from"), period); text != "" {
		from, err := when.Parse(text, now)
		q.From = from.Start
		return err
	}
	return nil
}

func (q *question) readPage() error {
	if q.Limit = defaultLimit; q.file() != "" {
		q.Limit = api.MaxRows
	}
	for name, into := range map[string]*int{"offset": &q.Offset, "limit": &q.Limit} {
		if text := q.values.Get(name); text != "" {
			n, err := strconv.Atoi(text)
			if *into = n; err != nil || n < 0 || n > api.MaxRows {
				return fmt.Errorf("%s is %q, not a number from 0 to %d", name, text, api.MaxRows)
			}
		}
	}
	if file := q.file(); file != "" && file != "csv" && file != "xlsx" {
		return fmt.Errorf("the format %q is not json, csv or xlsx", file)
	}
	return nil
}

// file returns the kind of file that is asked for, or "" for JSON.
func (q *question) file() string { return strings.TrimPrefix(q.values.Get("format"), "json") }
