# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'matchlog_actors{instance="a", kind="negotiator"}', values: 1 1 0 0 0 0}
      - {series: 'matchlog_actors{instance="b", kind="negotiator"}', values: 1 1 0 0 0 0}
      - {series: 'matchlog_machines{instance="a", state="lost"}', values: 2x6}
      - {series: 'matchlog_machines{instance="a", state="idle"}', values: 9x6}
    alert_rule_test:
      - {eval_time: 3m, alertname: MatchlogActorMissing}
      - eval_time: 5m
        alertname: MatchlogActorMissing
        exp_alerts:
          - exp_labels: {kind: negotiator, severity: critical}
            exp_annotations: {summary: "The pool has no negotiator, so no job starts."}
      - eval_time: 6m
        alertname: MatchlogMachinesUnwell
        exp_alerts:
          - exp_labels: {state: lost, severity: warning}
            exp_annotations: {summary: 2 machines are lost.}
