package web

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/centre/large"
	"github.com/metrelay/metrelay/internal/monitor"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/topology"
)

// mountAPI lists the API; docs/api.md describes it. What reads the ledger never waits behind what reads the broker.
func (s *Server) mountAPI() {
	queries, fetches, downloads := make(turns, maxQueries), make(turns, maxFetches), make(turns, maxFetches)
	for name, handler := range map[string]http.Handler{
		"status":  asked(s, s.status),
		"choices": asked(s, func(q question) (monitor.Choices, error) { return q.topic.Choices(), nil }),
		"grid":    asked(s, func(q question) (monitor.Grid, error) { return q.topic.Grid(q.Query) }),
		"map":     asked(s, func(q question) (monitor.Map, error) { return q.topic.Map(q.Query) }),
		"station": asked(s, func(q question) (monitor.Station, error) { return q.topic.Station(q.Query) }),
		"traffic": asked(s, func(q question) (monitor.Traffic, error) { return q.topic.Traffic(q.Query) }),
		"agents":  asked(s, func(q question) (monitor.Agents, error) { return q.topic.Agents(q.Query), nil }),
		"missing": exported(s, missingSheet, func(q question) (api.Missing, error) { return q.topic.Missing(q.Query) }),
		"counts": exported(s, tableSheet, func(q question) (api.Table, error) {
			return q.topic.Counts(q.Query, q.by())
		}),
		"rates": exported(s, tableSheet, rates),
	} {
		s.Handle(Read, "GET "+api.Path+name, queries.queued(handler))
	}
	for name, handler := range map[string]http.Handler{
		"server":     asked(s, s.about),
		"condition":  asked(s, func(q question) (monitor.Condition, error) { return q.topic.Condition(), nil }),
		"trace":      fetches.queued(asked(s, s.trace)),
		"report":     downloads.queued(http.HandlerFunc(s.download)),
		"files":      asked(s, underWay),
		"queues":     asked(s, func(q question) (monitor.Queues, error) { return q.topic.Queues() }),
		"quarantine": asked(s, func(q question) (monitor.Quarantine, error) { return q.topic.Quarantine(q.Context()) }),
	} {
		s.Handle(Read, "GET "+api.Path+name, handler)
	}
	s.Handle(Act, "POST "+api.Path+"replay", asked(s, s.replay))
	s.Handle(Act, "POST "+api.Path+"quarantine/retry", asked(s, func(q question) (struct{}, error) {
		return struct{}{}, q.topic.Retry(q.Context(), q.values.Get("id"))
	}))
}

func asked[T any](s *Server, to func(question) (T, error)) http.Handler {
	return JSON(func(r *http.Request) (result T, err error) {
		q, err := s.ask(r)
		if err != nil {
			return result, err
		}
		return to(q)
	})
}

func (q *question) by() string { return cmp.Or(q.values.Get("by"), "station") }

// topics returns the topic that is asked for, or else all.
func (s *Server) topics(q question) []*monitor.Topic {
	if q.values.Get("topic") != "" {
		return []*monitor.Topic{q.topic}
	}
	return s.Topics
}

// About is what does not change while a server runs.
type About struct {
	Tier    topology.Tier `json:"tier"`
	Centre  string        `json:"centre"`
	Version string        `json:"version"`
	Topics  []string      `json:"topics"`
	Pages   []Page        `json:"pages"`
	MayAct  bool          `json:"may_act"`
}

func (s *Server) about(q question) (About, error) {
	about := About{
		Tier:    s.Tier,
		Centre:  s.Centre,
		Version: command.Version(),
		Pages:   s.pages,
		MayAct:  s.logins.rightOf(q.Request) == Act,
	}
	for _, t := range s.Topics {
		about.Topics = append(about.Topics, t.Names.Topic)
	}
	return about, nil
}

func (s *Server) status(q question) (api.Status, error) {
	status := api.Status{
		Tier:   s.Tier,
		Centre: s.Centre,
		Time:   time.Now().UTC(),
		Alarms: append([]alarm.Alarm{}, s.Alarms.List()...),
	}
	for _, t := range s.topics(q) {
		one, err := t.Status()
		if err != nil {
			return status, err
		}
		status.Topics = append(status.Topics, one)
	}
	return status, nil
}

// Files are the large files under way. Uplinked says that they go on to the national centre.
type Files struct {
	Files    []large.Progress `json:"files"`
	Uplinked bool             `json:"uplinked"`
}

func underWay(q question) (Files, error) {
	files, err := q.topic.UnderWay()
	return Files{Files: files, Uplinked: q.topic.Files.Uplinked}, err
}

// rates covers this month unless a period is given. Its days are UTC's, whatever the zone.
func rates(q question) (api.Table, error) {
	if q.values.Get("from")+q.values.Get("period") == "" {
		q.values.Set("from", q.To.Add(-time.Second).Format("2006-01"))
	}
	q.zone = time.UTC
	if err := q.readPeriod(); err != nil {
		return api.Table{}, answer.Invalid(err)
	}
	return q.topic.Rates(q.Query, q.by())
}

func (s *Server) trace(q question) (api.Trace, error) {
	all := api.Trace{Reports: []*api.Traced{}}
	for _, t := range s.topics(q) {
		one, err := t.Trace(q.Context(), q.values.Get("id"), q.zone)
		if answer.IsNotFound(err) && len(s.topics(q)) > 1 {
			continue
		} else if err != nil {
			return all, err
		}
		all.Reports, all.Older, all.Gone = append(all.Reports, one.Reports...), all.Older+one.Older, all.Gone+one.Gone
	}
	return all, nil
}

// replay takes its period from the parameters, as every question does, and the rest from the body.
func (s *Server) replay(q question) (api.Replayed, error) {
	replay, err := readJSON[api.Replay](q.Request)
	if err != nil {
		return api.Replayed{}, err
	}
	if q.values.Get("from")+q.values.Get("period") != "" {
		replay.From, replay.To = q.From, q.To
	}
	if q.Station != "" || q.Code != "" || q.Centre != "" || q.Search != "" {
		return api.Replayed{}, answer.Invalid(errors.New("a replay takes stations, codes and filter in its body"))
	}
	result, err := q.topic.Replayer.Replay(q.Context(), replay)
	if user, _, _ := q.BasicAuth(); !replay.DryRun && result.Sent > 0 {
		s.Log.Info().Str("user", user).Str("client", q.RemoteAddr).Msgf("replayed %d reports to %s",
			result.Sent, result.Queue)
	}
	return result, err
}
