package monitor

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/metrelay/metrelay/internal/api"
	"github.com/metrelay/metrelay/internal/monitor/ledger"
	"github.com/metrelay/metrelay/internal/program/alarm"
)

// Metrics gives Prometheus the topics' figures and the alarms. No label names a station.
type Metrics struct {
	Topics []*Topic
	Alarms *alarm.Set
}

// Describe sends nothing, which lets the labels' values come and go.
func (Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect sends the present figures.
func (m Metrics) Collect(out chan<- prometheus.Metric) {
	kinds := map[string]int{}
	for _, a := range m.Alarms.List() {
		kinds[a.Kind]++
	}
	for kind, count := range kinds {
		gauge(out, "alarms", "Alarms that stand.", count, "kind", kind)
	}
	for _, t := range m.Topics {
		t.collectStatus(out)
		t.collectTotal(out)
	}
}

// describe takes labels as names and values in turn.
func describe(name, help string, labels []string) *prometheus.Desc {
	constant := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		constant[labels[i]] = labels[i+1]
	}
	return prometheus.NewDesc("metrelay_"+name, help, nil, constant)
}

func gauge[N int | int64](out chan<- prometheus.Metric, name, help string, value N, labels ...string) {
	out <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.GaugeValue, float64(value))
}

func (t *Topic) collectStatus(out chan<- prometheus.Metric) {
	topic, number := t.Names.Topic, map[bool]int{true: 1}
	s, err := t.Status()
	gauge(out, "active", "1 on the server that holds the topic's lease.", number[s.Active], "topic", topic)
	gauge(out, "ledger_following", "1 while the ledger reads the journal's end.",
		number[s.Ledger.Following && err == nil], "topic", topic)
	gauge(out, "ledger_rebuilding", "1 while the ledger has older entries to read.", number[s.Ledger.Rebuilding],
		"topic", topic)
	byState := map[string]int64{
		"on_time": s.Counts.OnTime, "late": s.Counts.Late, "missing": s.Counts.Missing, "pending": s.Counts.Pending,
	}
	for state, count := range byState {
		gauge(out, "recent_reports", "Scheduled reports of the last two hours.", count, "topic", topic, "state", state)
	}
	for cause, count := range s.Missing.Causes {
		gauge(out, "recent_missing", "Missing reports of the last two hours.", count,
			"topic", topic, "cause", string(cause))
	}
	gauge(out, "agents", "Agents that have been heard.", s.Agents.Count, "topic", topic)
	for _, kind := range api.Troubles() {
		gauge(out, "agents_in_trouble", "Agents by the first thing that is wrong with them.", s.Agents.Troubles[kind],
			"topic", topic, "trouble", string(kind))
	}
	for _, q := range t.lastQueues().Queues {
		if q.Role != api.RoleOwn && q.Role != api.RoleOther {
			gauge(out, "queue_waiting", "Messages in a queue.", q.Waiting, "topic", topic, "queue", q.Name,
				"role", q.Role)
			gauge(out, "queue_consumers", "Consumers of a queue.", q.Consumers, "topic", topic, "queue", q.Name,
				"role", q.Role)
		}
	}
}

func (t *Topic) collectTotal(out chan<- prometheus.Metric) {
	topic, total := t.Names.Topic, t.Ledger.Total()
	counter := func(name, help string, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.CounterValue, float64(value))
	}
	byOutcome := map[string]int64{
		"delivered": total.Delivered, "repeated": total.Repeated, "uplinked": total.Uplinked,
		"quarantined": total.Quarantined,
	}
	for outcome, count := range byOutcome {
		counter("reports_total", "Reports journalled while this server ran.", count, "topic", topic, "outcome", outcome)
	}
	for i, hop := range hopNames() {
		l := &total.Latency[i]
		counter("wrong_clock_reports_total", "Reports left out of the latency for a wrong clock.", l.WrongClock,
			"topic", topic, "hop", hop)
		var count uint64
		buckets := map[float64]uint64{}
		for b, bound := range ledger.Bounds() {
			count += uint64(l.Buckets[b])
			buckets[bound.Seconds()] = count
		}
		desc := describe("latency_seconds", "How long reports took over a hop.", []string{"topic", topic, "hop", hop})
		out <- prometheus.MustNewConstHistogram(desc, count+uint64(l.Buckets[len(l.Buckets)-1]), float64(l.Millis)/1000,
			buckets)
	}
}
