# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one missed scrape is let pass, an outage is not
    interval: 1m
    input_series:
      - series: up{job="askance", instance="a"}
        values: 1 0 1 1 0x10
    alert_rule_test:
      - {alertname: AskanceDown, eval_time: 1m, exp_alerts: []}
      - {alertname: AskanceDown, eval_time: 3m, exp_alerts: []}
      - alertname: AskanceDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: critical}
            exp_annotations:
              summary: Askance cannot be scraped.

  - name: the target has vanished
    interval: 1m
    input_series:
      - series: up{job="another", instance="a"}
        values: 1x10
    alert_rule_test:
      - alertname: AskanceDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: askance, severity: critical}
            exp_annotations:
              summary: Askance cannot be scraped.

  - name: errors rise from 0.5% to 5%, and health checks do not dilute them
    interval: 1m
    input_series:
      - series: askance_requests_total{job="askance", instance="a", route="/v1/score", status="200"}
        values: 0+1000x30
      - series: askance_requests_total{job="askance", instance="a", route="/v1/score", status="503"}
        values: 0+5x14 120+50x15
      - series: askance_requests_total{job="askance", instance="a", route="/healthz", status="200"}
        values: 0+100000x30
    alert_rule_test:
      - {alertname: AskanceErrors, eval_time: 14m, exp_alerts: []}
      - alertname: AskanceErrors
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: askance, severity: critical}
            exp_annotations:
              summary: Over 1% of scoring requests fail or are shed.

  - name: a caller keeps a retired key
    interval: 1m
    input_series:
      - series: askance_requests_total{job="askance", instance="a", route="/v1/score", status="200"}
        values: 0+1000x30
      - series: askance_requests_total{job="askance", instance="a", route="/v1/score", status="401"}
        values: 0+5x14 570+500x15
    alert_rule_test:
      - {alertname: AskanceUnauthorised, eval_time: 14m, exp_alerts: []}
      - alertname: AskanceUnauthorised
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: askance, severity: critical}
            exp_annotations:
              summary: Over 5% of scoring requests have no valid key.

  - name: a tenth of requests turn slow
    interval: 1m
    input_series:
      - series: askance_request_seconds_bucket{job="askance", instance="a", route="/v1/score", le="0.025"}
        values: 0+1000x14 14900+900x25
      - series: askance_request_seconds_bucket{job="askance", instance="a", route="/v1/score", le="0.05"}
        values: 0+1000x40
      - series: askance_request_seconds_bucket{job="askance", instance="a", route="/v1/score", le="+Inf"}
        values: 0+1000x40
    alert_rule_test:
      - {alertname: AskanceSlow, eval_time: 14m, exp_alerts: []}
      - alertname: AskanceSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: askance, severity: warning}
            exp_annotations:
              summary: Over 1% of single transactions take more than 25 ms.

  - name: every transaction becomes invalid
    interval: 1m
    input_series:
      - series: askance_transactions_total{job="askance", instance="a"}
        values: 0+1000x14 14000x15
      - series: askance_rejected_transactions_total{job="askance", instance="a"}
        values: 0+10x14 1140+1000x15
    alert_rule_test:
      - {alertname: AskanceRejecting, eval_time: 14m, exp_alerts: []}
      - alertname: AskanceRejecting
        eval_time: 28m
        exp_alerts:
          - exp_labels: {job: askance, severity: warning}
            exp_annotations:
              summary: Over 5% of transactions are refused as invalid.

  - name: a worker dies once
    interval: 1m
    input_series:
      - series: askance_worker_restarts_total{job="askance", instance="a"}
        values: 0x4 1x30
    alert_rule_test:
      - {alertname: AskanceWorkerDied, eval_time: 4m, exp_alerts: []}
      - alertname: AskanceWorkerDied
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: warning}
            exp_annotations:
              summary: A process died or froze, and was replaced.
      - {alertname: AskanceWorkerDied, eval_time: 25m, exp_alerts: []}

  - name: the store blinks, then goes
    interval: 1m
    input_series:
      - series: askance_store_down_workers{job="askance", instance="a"}
        values: 0 2 0 0 2x5
    alert_rule_test:
      - {alertname: AskanceStoreDown, eval_time: 1m, exp_alerts: []}
      - alertname: AskanceStoreDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: critical}
            exp_annotations:
              summary: History is unavailable, so answers are degraded.

  - name: a slow store degrades a twentieth of answers
    interval: 1m
    input_series:
      - series: askance_transactions_total{job="askance", instance="a"}
        values: 0+1000x40
      - series: askance_degraded_total{job="askance", instance="a"}
        values: 0+1x14 64+50x25
    alert_rule_test:
      - {alertname: AskanceDegraded, eval_time: 14m, exp_alerts: []}
      - alertname: AskanceDegraded
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: askance, severity: warning}
            exp_annotations:
              summary: Over 1% of transactions are judged without history.

  - name: the outbox and memory overflow
    interval: 1m
    input_series:
      - series: askance_store_dropped_total{job="askance", instance="a"}
        values: 0x4 70x30
    alert_rule_test:
      - {alertname: AskanceDecisionsDropped, eval_time: 4m, exp_alerts: []}
      - alertname: AskanceDecisionsDropped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: critical}
            exp_annotations:
              summary: The outbox and memory are full, so decisions are being lost.
      - {alertname: AskanceDecisionsDropped, eval_time: 25m, exp_alerts: []}

  - name: damage is found while serving
    interval: 1m
    input_series:
      - series: askance_store_resets_total{job="askance", instance="a"}
        values: 0x89 1x90
    alert_rule_test:
      - {alertname: AskanceHistoryDamaged, eval_time: 30m, exp_alerts: []}
      - alertname: AskanceHistoryDamaged
        eval_time: 95m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: warning}
            exp_annotations:
              summary: History was found emptied, gone back or damaged.
      - {alertname: AskanceHistoryDamaged, eval_time: 170m, exp_alerts: []}

  - name: damage is found at start-up
    interval: 1m
    input_series:
      - series: askance_store_resets_total{job="askance", instance="a"}
        values: 1x90
    alert_rule_test:
      - alertname: AskanceHistoryDamaged
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: warning}
            exp_annotations:
              summary: History was found emptied, gone back or damaged.
      - {alertname: AskanceHistoryDamaged, eval_time: 70m, exp_alerts: []}

  - name: good reloads, then a bad one
    interval: 1m
    input_series:
      - series: askance_model_reloads_total{job="askance", instance="a", result="ok"}
        values: 0+1x20
      - series: askance_model_reloads_total{job="askance", instance="a", result="failed"}
        values: 0x9 2x10
    alert_rule_test:
      - {alertname: AskanceModelRefused, eval_time: 9m, exp_alerts: []}
      - alertname: AskanceModelRefused
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, result: failed, severity: warning}
            exp_annotations:
              summary: A new model file was refused, and the old model serves on.

  - name: one of three replicas takes a new model
    interval: 1m
    input_series:
      - series: askance_model_workers{job="askance", instance="a", version="old"}
        values: 2x60
      - series: askance_model_workers{job="askance", instance="b", version="old"}
        values: 2x60
      - series: askance_model_workers{job="askance", instance="c", version="new"}
        values: _x20 2x40
    alert_rule_test:
      - {alertname: AskanceModelsDiffer, eval_time: 19m, exp_alerts: []}
      - {alertname: AskanceModelsDiffer, eval_time: 25m, exp_alerts: []}
      - alertname: AskanceModelsDiffer
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: askance, severity: warning}
            exp_annotations:
              summary: Workers are serving different models.

  - name: the model turns 90 days old
    interval: 1m
    input_series:
      - series: askance_model_age_seconds{job="askance", instance="a"}
        values: 7775700+60x10
    alert_rule_test:
      - {alertname: AskanceModelOld, eval_time: 4m, exp_alerts: []}
      - alertname: AskanceModelOld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: askance, severity: info}
            exp_annotations:
              summary: The model file is over 90 days old.

  - name: flags rise from 1% to 10%
    interval: 1m
    input_series:
      - series: askance_transactions_total{job="askance", instance="a"}
        values: 0+1000x120
      - series: askance_flagged_total{job="askance", instance="a"}
        values: 0+10x59 690+100x60
      - series: askance_promised_flag_rate{job="askance", instance="a"}
        values: 0.01x120
    alert_rule_test:
      - {alertname: AskanceFlagRateHigh, eval_time: 59m, exp_alerts: []}
      - alertname: AskanceFlagRateHigh
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: askance, severity: warning}
            exp_annotations:
              summary: Flags are running at over three times the promised rate.

  - name: a few flags in thin traffic mean nothing
    interval: 1m
    input_series:
      - series: askance_transactions_total{job="askance", instance="a"}
        values: 0+2x60
      - series: askance_flagged_total{job="askance", instance="a"}
        values: 0+1x60
      - series: askance_promised_flag_rate{job="askance", instance="a"}
        values: 0.01x60
    alert_rule_test:
      - {alertname: AskanceFlagRateHigh, eval_time: 60m, exp_alerts: []}

  - name: flags stop
    interval: 1m
    input_series:
      - series: askance_transactions_total{job="askance", instance="a"}
        values: 0+1000x600
      - series: askance_flagged_total{job="askance", instance="a"}
        values: 0+10x119 1190x480
      - series: askance_promised_flag_rate{job="askance", instance="a"}
        values: 0.01x600
    alert_rule_test:
      - {alertname: AskanceFlagRateLow, eval_time: 2h, exp_alerts: []}
      - alertname: AskanceFlagRateLow
        eval_time: 9h
        exp_alerts:
          - exp_labels: {job: askance, severity: warning}
            exp_annotations:
              summary: Flags are running at under a fifth of the promised rate.

  - name: no flag in thin traffic means nothing
    interval: 1m
    input_series:
      - series: askance_transactions_total{job="askance", instance="a"}
        values: 0+1x600
      - series: askance_flagged_total{job="askance", instance="a"}
        values: 0x600
      - series: askance_promised_flag_rate{job="askance", instance="a"}
        values: 0.01x600
    alert_rule_test:
      - {alertname: AskanceFlagRateLow, eval_time: 9h, exp_alerts: []}

  - name: only the field that drifts is named
    interval: 1m
    input_series:
      - series: askance_field_drifting{job="askance", instance="a", field="amount"}
        values: 0x4 1x20
      - series: askance_field_drifting{job="askance", instance="a", field="country"}
        values: 0x25
    alert_rule_test:
      - {alertname: AskanceFieldDrift, eval_time: 10m, exp_alerts: []}
      - alertname: AskanceFieldDrift
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: askance, field: amount, severity: warning}
            exp_annotations:
              summary: Recent values of amount are unlike those in training.

  - name: scores drift and stay there
    interval: 1m
    input_series:
      - series: askance_score_drifting{job="askance", instance="a"}
        values: 0x4 1x40
    alert_rule_test:
      - {alertname: AskanceScoreDrift, eval_time: 20m, exp_alerts: []}
      - alertname: AskanceScoreDrift
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: askance, severity: warning}
            exp_annotations:
              summary: Recent scores are unlike those in training.

  - name: the retry window shrinks, beside a replica that has no store
    interval: 1m
    input_series:
      - series: askance_store_retry_window_seconds{job="askance", instance="a"}
        values: 86400x9 7200x10
      - series: askance_store_retry_window_seconds{job="askance", instance="b"}
        values: 0x20
    alert_rule_test:
      - {alertname: AskanceRetryWindowShort, eval_time: 9m, exp_alerts: []}
      - alertname: AskanceRetryWindowShort
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: warning}
            exp_annotations:
              summary: The store is nearly full, so retries are recognised for less than a day.

  - name: a record is made again
    interval: 1m
    input_series:
      - series: askance_store_repairs_total{job="askance", instance="a"}
        values: 0x4 1x5
    alert_rule_test:
      - {alertname: AskanceRecordsRepaired, eval_time: 4m, exp_alerts: []}
      - alertname: AskanceRecordsRepaired
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: info}
            exp_annotations:
              summary: A damaged record in history was made again.

  - name: the journal blinks, then stays away until the outbox is full
    interval: 1m
    input_series:
      - series: askance_journal_down{job="askance", instance="a"}
        values: 0 1 0 0 1x30
      - series: askance_outbox_age_seconds{job="askance", instance="a"}
        values: 1x3 0+60x30
      - series: askance_outbox_bytes{job="askance", instance="a"}
        values: 0x3 0+200x20 4000x9
      - series: askance_outbox_limit_bytes{job="askance", instance="a"}
        values: 4000x34
      - series: askance_outbox_held{job="askance", instance="a"}
        values: 0x24 900+900x9
    alert_rule_test:
      - {alertname: AskanceJournalDown, eval_time: 2m, exp_alerts: []}
      - alertname: AskanceJournalDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: critical}
            exp_annotations:
              summary: The journal cannot be written, so decisions wait in the outbox.
      - {alertname: AskanceOutboxBehind, eval_time: 9m, exp_alerts: []}
      - alertname: AskanceOutboxBehind
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: warning}
            exp_annotations:
              summary: Decisions have waited in the outbox for over 5 minutes.
      - {alertname: AskanceOutboxFilling, eval_time: 13m, exp_alerts: []}
      - alertname: AskanceOutboxFilling
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: critical}
            exp_annotations:
              summary: The outbox is over half full.
      - {alertname: AskanceOutboxInMemory, eval_time: 24m, exp_alerts: []}
      - alertname: AskanceOutboxInMemory
        eval_time: 26m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: critical}
            exp_annotations:
              summary: The outbox or its disk is full, so decisions wait in memory.

  - name: a power cut has damaged the outbox
    interval: 1m
    input_series:
      - series: askance_outbox_damaged_total{job="askance", instance="a"}
        values: 1x90
    alert_rule_test:
      - alertname: AskanceOutboxDamaged
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: warning}
            exp_annotations:
              summary: Part of the outbox could not be read, and its decisions are lost.
      - {alertname: AskanceOutboxDamaged, eval_time: 70m, exp_alerts: []}

  - name: a block of the journal rots
    interval: 1m
    input_series:
      - series: askance_journal_damaged_total{job="askance", instance="a"}
        values: 0x4 1x5
    alert_rule_test:
      - {alertname: AskanceJournalDamaged, eval_time: 4m, exp_alerts: []}
      - alertname: AskanceJournalDamaged
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, severity: warning}
            exp_annotations:
              summary: A block of the journal was found damaged.

  - name: labels stop
    interval: 1m
    input_series:
      - series: askance_last_label_age_seconds{job="askance", instance="a"}
        values: 0+60x60
      - series: askance_label_patience_seconds{job="askance", instance="a"}
        values: 1200x60
    alert_rule_test:
      - {alertname: AskanceLabelsSilent, eval_time: 20m, exp_alerts: []}
      - alertname: AskanceLabelsSilent
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: askance, severity: warning}
            exp_annotations:
              summary: Labels have stopped, so the model does without entity risk.

  - name: no label comes to a model that needs none
    interval: 1m
    input_series:
      - series: askance_last_label_age_seconds{job="askance", instance="a"}
        values: 0+60x60
      - series: askance_label_patience_seconds{job="askance", instance="a"}
        values: 0x60
    alert_rule_test:
      - {alertname: AskanceLabelsSilent, eval_time: 60m, exp_alerts: []}

  - name: a good policy, then a bad one
    interval: 1m
    input_series:
      - series: askance_policy_reloads_total{job="askance", instance="a", result="ok"}
        values: 0+1x20
      - series: askance_policy_reloads_total{job="askance", instance="a", result="failed"}
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: AskancePolicyRefused, eval_time: 9m, exp_alerts: []}
      - alertname: AskancePolicyRefused
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: askance, instance: a, result: failed, severity: warning}
            exp_annotations:
              summary: A new policy file was refused, and the old policy serves on.

  - name: a steady 2% are declined, and then a new rule declines a third
    interval: 1m
    input_series:
      - series: askance_outcomes_total{job="askance", instance="a", outcome="approve"}
        values: 0+980x620
      - series: askance_outcomes_total{job="askance", instance="a", outcome="decline"}
        values: 0+20x600 12500+500x19
    alert_rule_test:
      - {alertname: AskanceDeclinesHigh, eval_time: 600m, exp_alerts: []}
      - alertname: AskanceDeclinesHigh
        eval_time: 615m
        exp_alerts:
          - exp_labels: {job: askance, severity: critical}
            exp_annotations:
              summary: Far more payments are being declined than usual.
