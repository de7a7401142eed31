# A counter appears with its first event, which increase() therefore misses. Where one event is enough to
# alert, "x unless x offset ..." catches the new series.
groups:
  - name: hedgerow-reader
    rules:
      - alert: HedgerowDown
        expr: up{job=~"hedgerow.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          description: Read the end of its log, and run hedgerow check with its file.

      - alert: HedgerowBrokerUnreachable
        expr: hedgerow_broker_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach any broker."
          description: No client is served without the broker's permission. hedgerow check names the cause.

      - alert: HedgerowIndexDown
        expr: hedgerow_index_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot query the batch index."
          description: The broker takes all reads meanwhile, and consumers of archived offsets wait.

      - alert: HedgerowRefusingPartitions
        expr: rate(hedgerow_refused_partitions_total[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "Consumers of {{ $labels.instance }} are getting errors."
          description: Neither the reader nor the broker can serve them. The log names the partition and the cause.

      - alert: HedgerowConsumersWaiting
        expr: rate(hedgerow_consumer_waits_total{reason=~"gap|withheld|unknown_topic"}[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "Consumers of {{ $labels.instance }} wait rather than skip records ({{ $labels.reason }})."
          description: They may wait until a person acts. The log and hedgerow status give the partition and the remedy.

      - alert: HedgerowRefusingConnections
        expr: rate(hedgerow_connections_dropped_total{cause="limit"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps closing connections at one of its limits."
          description: The log names the limit. Raise it, or add a reader.

      - alert: HedgerowQuotasUnreadable
        expr: hedgerow_quotas_readable == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot read the broker's quotas."
          description: Served reads may exceed them. hedgerow check names the login or the right that is missing.

      - alert: HedgerowStoreErrors
        expr: >
          sum by (job, instance) (rate(hedgerow_store_errors_total[5m]))
          / sum by (job, instance) (rate(hedgerow_store_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the GETs from {{ $labels.instance }} fail."
          description: The kind label of hedgerow_store_errors_total tells refusals from throttling and resets.

      - alert: HedgerowDamagedData
        expr: >
          increase(hedgerow_rows_damaged_total[15m]) > 0
          or (hedgerow_rows_damaged_total unless hedgerow_rows_damaged_total offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} read a batch that failed verification."
          description: It was not served. If a second read failed too, the log names the object.

      - alert: HedgerowSlowFetches
        expr: >
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(hedgerow_fetch_duration_seconds_bucket{outcome="records"}[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The p99 of fetches at {{ $labels.instance }} is {{ $value | humanizeDuration }}."
          description: Compare the store, index and queue times on the dashboard.

      - alert: HedgerowHedgesDenied
        expr: >
          sum by (job, instance) (rate(hedgerow_hedges_total{outcome=~"no_budget|no_slot"}[5m]))
          / sum by (job, instance) (rate(hedgerow_store_requests_total{role="primary"}[5m])) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Slow reads at {{ $labels.instance }} are going unhedged."
          description: The store has slowed, or a fixed threshold is too low. Run hedgerow check --probe.

      - alert: HedgerowShortOfMemory
        expr: avg_over_time(hedgerow_memory_waiters[5m]) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Requests at {{ $labels.instance }} keep waiting for memory."
          description: Raise reader.memory.max.bytes and send SIGHUP, or add a reader.

      - alert: HedgerowRedisUnavailable
        expr: hedgerow_shared_cache_available == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is skipping Redis."
          description: Consumers are served, at the cost of more GETs.

      - alert: HedgerowReloadRejected
        expr: >
          increase(hedgerow_config_reloads_total{outcome="rejected"}[15m]) > 0
          or (hedgerow_config_reloads_total{outcome="rejected"}
            unless hedgerow_config_reloads_total{outcome="rejected"} offset 15m)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its changed settings."
          description: It runs on the old ones, but would not start again with this file. The log says why.

  - name: hedgerow-archiver
    rules:
      - alert: HedgerowArchiveStalled
        expr: >
          (min_over_time(hedgerow_archive_lag[10m]) > 0
            or on (job, instance, topic) min_over_time(hedgerow_archive_partitions{state="retrying"}[10m]) > 0)
          unless on (job, instance, topic) increase(hedgerow_archive_stored_bytes_total[10m]) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Topic {{ $labels.topic }} has records to archive, and none are being stored."
          description: Mend it before the broker's retention removes them. The archiver's log names the cause.

      # Record timestamps and retention.ms only: a topic's retention.bytes may delete sooner.
      - alert: HedgerowArchiveFallingBehind
        expr: hedgerow_archive_lag_age_seconds / hedgerow_archive_broker_retention_seconds > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Unarchived records of {{ $labels.topic }} are {{ $value | humanizePercentage }} through their retention."
          description: hedgerow status names what holds the archive back, such as an open transaction.

      - alert: HedgerowArchiveNearRetention
        expr: hedgerow_archive_lag_age_seconds / hedgerow_archive_broker_retention_seconds > 0.5
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Unarchived records of {{ $labels.topic }} are {{ $value | humanizePercentage }} through their retention."
          description: Lengthen the topic's retention.ms at the broker now, then run hedgerow status.

      - alert: HedgerowArchiveGap
        expr: hedgerow_archive_open_gaps > 0
        labels: { severity: critical }
        annotations:
          summary: "The archive of {{ $labels.topic }} has {{ $value }} open gaps."
          description: Consumers wait at each. See hedgerow status; hedgerow accept-gap gives the records up.

      - alert: HedgerowArchiveDiverged
        expr: >
          increase(hedgerow_archive_divergences_total[1h]) > 0
          or (hedgerow_archive_divergences_total > 0 unless hedgerow_archive_divergences_total offset 1h)
        labels: { severity: warning }
        annotations:
          summary: "The broker lost records of {{ $labels.topic }} that had been archived."
          description: Archiving goes on. hedgerow status shows the records that were set aside.

      - alert: HedgerowArchivePartitionsIdle
        expr: hedgerow_archive_partitions{state=~"retrying|withheld|refused"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.topic }} are {{ $labels.state }}."
          description: They are not being archived. hedgerow status says why.

      - alert: HedgerowArchiveLostRecords
        expr: >
          increase(hedgerow_archive_lost_offsets_total[1h]) > 0
          or (hedgerow_archive_lost_offsets_total > 0 unless hedgerow_archive_lost_offsets_total offset 1h)
        labels: { severity: critical }
        annotations:
          summary: "The broker deleted records of {{ $labels.topic }} before they were archived."
          description: The archive has a gap there. Lengthen the topic's retention at the broker.
