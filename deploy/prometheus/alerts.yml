# docs/operations.md says what to do about each of these.
groups:
  - name: askance-service
    rules:
      - alert: AskanceDown
        expr: up{job="askance"} == 0 or absent(up{job="askance"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Askance cannot be scraped.

      - alert: AskanceErrors
        expr: |
          sum by (job) (rate(askance_requests_total{route=~"/v1/score.*|/v2/infer", status=~"5.."}[5m]))
            / sum by (job) (rate(askance_requests_total{route=~"/v1/score.*|/v2/infer"}[5m])) > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of scoring requests fail or are shed.

      - alert: AskanceUnauthorised
        expr: |
          sum by (job) (rate(askance_requests_total{route=~"/v1/score.*|/v2/infer", status="401"}[5m]))
            / sum by (job) (rate(askance_requests_total{route=~"/v1/score.*|/v2/infer"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of scoring requests have no valid key.

      - alert: AskanceSlow
        expr: |
          histogram_quantile(
            0.99, sum by (job, le) (rate(askance_request_seconds_bucket{route="/v1/score"}[5m]))
          ) > 0.025
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of single transactions take more than 25 ms.

      - alert: AskanceRejecting
        expr: |
          sum by (job) (rate(askance_rejected_transactions_total[5m]))
            / sum by (job) (
              rate(askance_rejected_transactions_total[5m]) + rate(askance_transactions_total[5m])
            ) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of transactions are refused as invalid.

      - alert: AskanceWorkerDied
        expr: increase(askance_worker_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A process died or froze, and was replaced.

  - name: askance-history
    rules:
      - alert: AskanceStoreDown
        expr: askance_store_down_workers > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: History is unavailable, so answers are degraded.

      # A store that is only slow comes and goes between scrapes.
      - alert: AskanceDegraded
        expr: |
          sum by (job) (rate(askance_degraded_total[5m]))
            / sum by (job) (rate(askance_transactions_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of transactions are judged without history.

      - alert: AskanceRetryWindowShort
        expr: askance_store_retry_window_seconds < 23 * 3600 and askance_store_retry_window_seconds > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The store is nearly full, so retries are recognised for less than a day.

      # Damage found at start-up is counted before the first scrape, so it shows no increase.
      - alert: AskanceHistoryDamaged
        expr: |
          increase(askance_store_resets_total[1h]) > 0
            or (askance_store_resets_total > 0 unless askance_store_resets_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: History was found emptied, gone back or damaged.

      - alert: AskanceRecordsRepaired
        expr: increase(askance_store_repairs_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: A damaged record in history was made again.

  - name: askance-journal
    rules:
      - alert: AskanceJournalDown
        expr: askance_journal_down > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The journal cannot be written, so decisions wait in the outbox.

      - alert: AskanceOutboxBehind
        expr: askance_outbox_age_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Decisions have waited in the outbox for over 5 minutes.

      - alert: AskanceOutboxFilling
        expr: askance_outbox_bytes > askance_outbox_limit_bytes / 2
        labels: {severity: critical}
        annotations:
          summary: The outbox is over half full.

      - alert: AskanceOutboxInMemory
        expr: askance_outbox_held > 0
        labels: {severity: critical}
        annotations:
          summary: The outbox or its disk is full, so decisions wait in memory.

      - alert: AskanceDecisionsDropped
        expr: increase(askance_store_dropped_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The outbox and memory are full, so decisions are being lost.

      # As for history, damage may be counted before the first scrape.
      - alert: AskanceOutboxDamaged
        expr: |
          increase(askance_outbox_damaged_total[1h]) > 0
            or (askance_outbox_damaged_total > 0 unless askance_outbox_damaged_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: Part of the outbox could not be read, and its decisions are lost.

      - alert: AskanceJournalDamaged
        expr: |
          increase(askance_journal_damaged_total[1h]) > 0
            or (askance_journal_damaged_total > 0 unless askance_journal_damaged_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: A block of the journal was found damaged.

      # The patience is 0 for a model that does not use entity risk.
      - alert: AskanceLabelsSilent
        expr: |
          min by (job) (askance_last_label_age_seconds) > max by (job) (askance_label_patience_seconds)
            and max by (job) (askance_label_patience_seconds) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Labels have stopped, so the model does without entity risk.

  - name: askance-model
    rules:
      - alert: AskanceModelRefused
        expr: increase(askance_model_reloads_total{result="failed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A new model file was refused, and the old model serves on.

      - alert: AskancePolicyRefused
        expr: increase(askance_policy_reloads_total{result="failed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A new policy file was refused, and the old policy serves on.

      # Against the day before, and only with enough of them for chance not to raise it.
      - alert: AskanceDeclinesHigh
        expr: |
          sum by (job) (rate(askance_outcomes_total{outcome="decline"}[15m]))
            / sum by (job) (rate(askance_outcomes_total[15m]))
            > 0.01 + 3 * sum by (job) (rate(askance_outcomes_total{outcome="decline"}[1d]))
            / sum by (job) (rate(askance_outcomes_total[1d]))
          and sum by (job) (increase(askance_outcomes_total{outcome="decline"}[15m])) > 20
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Far more payments are being declined than usual.

      - alert: AskanceModelsDiffer
        expr: count by (job) (sum by (job, version) (askance_model_workers)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Workers are serving different models.

      - alert: AskanceModelOld
        expr: max by (job) (askance_model_age_seconds) / 86400 > 90
        labels: {severity: info}
        annotations:
          summary: The model file is over 90 days old.

      # Both wait for enough traffic to expect 20 flags, so that chance does not raise them.
      - alert: AskanceFlagRateHigh
        expr: |
          sum by (job) (increase(askance_flagged_total[30m]))
            / sum by (job) (increase(askance_transactions_total[30m]) * askance_promised_flag_rate) > 3
          and sum by (job) (increase(askance_transactions_total[30m]) * askance_promised_flag_rate) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Flags are running at over three times the promised rate.

      - alert: AskanceFlagRateLow
        expr: |
          sum by (job) (increase(askance_flagged_total[6h]))
            / sum by (job) (increase(askance_transactions_total[6h]) * askance_promised_flag_rate) < 0.2
          and sum by (job) (increase(askance_transactions_total[6h]) * askance_promised_flag_rate) > 20
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Flags are running at under a fifth of the promised rate.

      - alert: AskanceFieldDrift
        expr: max by (job, field) (askance_field_drifting) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Recent values of {{ $labels.field }} are unlike those in training."

      - alert: AskanceScoreDrift
        expr: max by (job) (askance_score_drifting) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Recent scores are unlike those in training.
