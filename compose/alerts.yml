# Prometheus alert rules for provincial-relay and national-ingest. Scrape each centre's servers as one job
# whose name starts with "metrelay".
groups:
  - name: metrelay
    rules:
      - alert: MetrelayServerDown
        expr: up{job=~"metrelay.*"} == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: MetrelayTopicUnserved
        expr: max by (job, topic) (metrelay_active) == 0 or max by (job) (up{job=~"metrelay.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No server of {{ $labels.job }} is active; reports wait in the broker"}
      - alert: MetrelayAlarm
        expr: max by (job, kind) (metrelay_alarms{kind!~"missing|agent-silent|agent-held"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "An alarm of the kind {{ $labels.kind }} stands; see metctl status"}
      - alert: MetrelayStationAlarm
        expr: max by (job, kind) (metrelay_alarms{kind=~"agent-silent|agent-held"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "An alarm of the kind {{ $labels.kind }} stands; see the Agents page"}
      - alert: MetrelayReportsMissing
        expr: |
          max by (job, topic) (metrelay_recent_reports{state="missing"})
            / max by (job, topic) (sum without (state) (metrelay_recent_reports{state!="pending"})) > 0.02
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 2% of the last two hours' reports are missing; see metctl missing"}
      - alert: MetrelaySlow
        expr: |
          histogram_quantile(0.95, sum by (job, topic, le) (rate(metrelay_latency_seconds_bucket{hop="station-national"}[15m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of reports take longer than 10 s to the national centre"}
      - alert: MetrelayQueueUnread
        expr: max by (job, queue) (metrelay_queue_waiting{role=~"subscriber|processor"} > 0 and metrelay_queue_consumers == 0)
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Reports wait in {{ $labels.queue }}, which nobody reads"}
      - alert: MetrelayQuarantine
        expr: max by (job, queue) (metrelay_queue_waiting{role="quarantine"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Messages are in {{ $labels.queue }}; see metctl quarantine"}
      - alert: MetrelayLedgerBehind
        expr: metrelay_ledger_following == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is not reading the journal's end, so its counts are stale"}
