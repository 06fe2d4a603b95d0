groups:
  - name: nearvote-service
    rules:
      # Health checks and reflection are left out, or they would dilute every share.
      - record: nearvote:predict_calls:rate5m
        expr: sum by (instance, code) (rate(nearvote_calls_total{method=~"Predict|PredictStream|ModelInfer"}[5m]))

      - alert: NearvoteDown
        expr: up{job="nearvote"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      # A caller's mistakes, such as INVALID_ARGUMENT, are not the server's errors.
      - alert: NearvoteErrors
        expr: |
          sum by (instance) (nearvote:predict_calls:rate5m{code=~"INTERNAL|UNKNOWN|UNAVAILABLE|DEADLINE_EXCEEDED"})
            / sum by (instance) (nearvote:predict_calls:rate5m) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.instance }} fail."

      - alert: NearvoteOverloaded
        expr: |
          sum by (instance) (nearvote:predict_calls:rate5m{code="RESOURCE_EXHAUSTED"})
            / sum by (instance) (nearvote:predict_calls:rate5m) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $value | humanizePercentage }} of calls as too many or too large."

      - alert: NearvoteSlow
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (
            rate(nearvote_call_seconds_bucket{method=~"Predict|PredictStream|ModelInfer"}[5m])
          )) > 0.25
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The 99th percentile of latency on {{ $labels.instance }} is {{ $value | humanizeDuration }}."

      - alert: NearvoteWorkerRestarted
        expr: increase(nearvote_worker_restarts_total[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "A worker of {{ $labels.instance }} died and was replaced."

  - name: nearvote-model
    rules:
      - alert: NearvoteModelStale
        expr: nearvote_model_stale == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot load the current version of {{ $labels.model }} and serves an older one."

      - alert: NearvoteReloadFailed
        expr: increase(nearvote_reloads_total{result="failed"}[15m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} refused a promoted version of {{ $labels.model }}."

      - alert: NearvoteFeatureDrift
        expr: nearvote_feature_drift > 0.25
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: '{{ $labels.feature }} of {{ $labels.model }} has drifted: its index is {{ $value | printf "%.2f" }}.'

      # A share of a few rows is noise, so these three wait for 100 in the window.
      - alert: NearvoteReviewRate
        expr: increase(nearvote_review_rows_total[30m]) / (increase(nearvote_rows_total[30m]) >= 100) > 0.1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.model }} flags {{ $value | humanizePercentage }} of rows for review."

      - alert: NearvoteUnseenLevels
        expr: |
          increase(nearvote_unseen_levels_total[30m])
            / ignoring (feature) group_left () (increase(nearvote_rows_total[30m]) >= 100) > 0.05
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.feature }} of {{ $labels.model }} is a new level in {{ $value | humanizePercentage }} of rows."

      - alert: NearvoteShadowDisagrees
        expr: |
          1 - increase(nearvote_shadow_agreeing_rows_total[30m])
            / (increase(nearvote_shadow_rows_total[30m]) >= 100) > 0.1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Shadow {{ $labels.version }} of {{ $labels.model }} differs on {{ $value | humanizePercentage }} of rows."
