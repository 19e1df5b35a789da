# Alert rules for the daemons that a scrape job named "matchlog" reads.
# Every daemon reports the whole pool, so the rules about the pool drop the instance.
groups:
  - name: matchlog
    rules:
      - alert: MatchlogDaemonDown
        expr: up{job="matchlog"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The daemon at {{ $labels.instance }} does not answer."}
      - alert: MatchlogLogUnavailable
        expr: matchlog_log_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The daemon at {{ $labels.instance }} cannot read the log."}
      - alert: MatchlogActorMissing
        expr: max without (instance) (matchlog_actors) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The pool has no {{ $labels.kind }}, so no job starts."}
      - alert: MatchlogPolicyFault
        expr: max without (instance) (matchlog_policy_fault) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The policy is failing. matchlog status gives its error."}
      - alert: MatchlogMachinesUnwell
        expr: max without (instance) (matchlog_machines{state=~"lost|backed-off"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} machines are {{ $labels.state }}."}
      - alert: MatchlogJobsFailToStart
        expr: increase(matchlog_incidents_total{kind="not_started"}[15m]) > 20
        labels: {severity: warning}
        annotations: {summary: "Many jobs could not be started. The log of {{ $labels.instance }} says why."}
      - alert: MatchlogCondorScheddSilent
        expr: matchlog_condor_schedd_up == 0 or time() - matchlog_condor_last_poll_timestamp_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "HTCondor's schedd {{ $labels.schedd }} does not answer."}
