# A centre with everything wrong fires every rule, and a sound one with a standby fires none.
rule_files: [../../../compose/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="metrelay-bad", instance="a"}', values: 0x40}
      - {series: 'up{job="metrelay-bad", instance="b"}', values: 1x40}
      - {series: 'metrelay_active{job="metrelay-bad", topic="OBS"}', values: 0x40}
      - {series: 'metrelay_ledger_following{job="metrelay-bad"}', values: 0x40}
      - {series: 'metrelay_alarms{job="metrelay-bad", kind="uplink"}', values: 1x40}
      - {series: 'metrelay_recent_reports{job="metrelay-bad", state="missing"}', values: 3x40}
      - {series: 'metrelay_recent_reports{job="metrelay-bad", state="on_time"}', values: 97x40}
      - {series: 'metrelay_latency_seconds_bucket{job="metrelay-bad", hop="station-national", le="10"}', values: 0+9x40}
      - {series: 'metrelay_latency_seconds_bucket{job="metrelay-bad", hop="station-national", le="30"}', values: 0+10x40}
      - {series: 'metrelay_latency_seconds_bucket{job="metrelay-bad", hop="station-national", le="+Inf"}', values: 0+10x40}
      - {series: 'metrelay_queue_waiting{job="metrelay-bad", queue="Q", role="quarantine"}', values: 1x40}
      - {series: 'metrelay_queue_waiting{job="metrelay-bad", queue="S", role="subscriber"}', values: 1x40}
      - {series: 'metrelay_queue_consumers{job="metrelay-bad", queue="S", role="subscriber"}', values: 0x40}

      - {series: 'up{job="metrelay-good"}', values: 1x40}
      - {series: 'metrelay_active{job="metrelay-good", topic="OBS", instance="a"}', values: 1x40}
      - {series: 'metrelay_active{job="metrelay-good", topic="OBS", instance="b"}', values: 0x40}
      - {series: 'metrelay_recent_reports{job="metrelay-good", state="missing"}', values: 1x40}
      - {series: 'metrelay_recent_reports{job="metrelay-good", state="on_time"}', values: 99x40}
      - {series: 'metrelay_queue_waiting{job="metrelay-good", queue="S", role="subscriber"}', values: 9x40}
      - {series: 'metrelay_queue_consumers{job="metrelay-good", queue="S", role="subscriber"}', values: 1x40}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{job="metrelay-bad"}', value: 8}]
