# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: A counter that appears with its first event alerts once, and again at the next event
    interval: 1m
    input_series:
      - series: hedgerow_rows_damaged_total{instance="r"}
        values: _x9 1+0x29 2+0x29
      - series: hedgerow_archive_lost_offsets_total{instance="a", topic="orders"}
        values: _x9 500+0x90
    promql_expr_test:
      - {
          eval_time: 5m,
          expr: &count "count(ALERTS{alertstate='firing'}) or vector(0)",
          exp_samples: [{ value: 0 }],
        }
      - { eval_time: 11m, expr: *count, exp_samples: [{ value: 2 }] }
      - { eval_time: 30m, expr: *count, exp_samples: [{ value: 1 }] }
      - { eval_time: 42m, expr: *count, exp_samples: [{ value: 2 }] }
      - { eval_time: 80m, expr: *count, exp_samples: [{ value: 0 }] }

  - name: An archive is stalled when it lags and stores nothing, even if it never stored anything
    interval: 1m
    input_series:
      - { series: 'hedgerow_archive_lag{topic="busy"}', values: 100+0x30 }
      - { series: 'hedgerow_archive_stored_bytes_total{topic="busy"}', values: 0+1000x30 }
      - { series: 'hedgerow_archive_lag{topic="quiet"}', values: 0+0x30 }
      - { series: 'hedgerow_archive_lag{topic="never-stored"}', values: 100+0x30 }
      - { series: 'hedgerow_archive_lag{topic="stuck"}', values: 100+0x30 }
      - { series: 'hedgerow_archive_stored_bytes_total{topic="stuck"}', values: 1000+0x30 }
    promql_expr_test:
      - eval_time: 25m
        expr: count by (topic) (ALERTS{alertname="HedgerowArchiveStalled", alertstate="firing"})
        exp_samples:
          - { labels: '{topic="never-stored"}', value: 1 }
          - { labels: '{topic="stuck"}', value: 1 }

  - name: Each lasting fault of a reader or an archiver fires its alert
    interval: 1m
    input_series:
      - { series: hedgerow_broker_up, values: 0+0x30 }
      - { series: hedgerow_refused_partitions_total, values: 1+5x30 }
      - { series: hedgerow_quotas_readable, values: 0+0x30 }
      - { series: 'hedgerow_connections_dropped_total{cause="limit"}', values: 1+5x30 }
      - { series: 'hedgerow_connections_dropped_total{cause="idle"}', values: 1+5x30 }
      - { series: hedgerow_memory_waiters, values: 3+0x30 }
      - { series: 'hedgerow_store_requests_total{role="primary"}', values: 0+100x30 }
      - { series: 'hedgerow_hedges_total{outcome="no_budget"}', values: 0+10x30 }
      - { series: 'hedgerow_fetch_duration_seconds_bucket{outcome="records", le="1"}', values: 0+90x30 }
      - { series: 'hedgerow_fetch_duration_seconds_bucket{outcome="records", le="5"}', values: 0+100x30 }
      - { series: 'hedgerow_fetch_duration_seconds_bucket{outcome="records", le="+Inf"}', values: 0+100x30 }
      - { series: 'hedgerow_archive_partitions{state="withheld"}', values: 1+0x30 }
      - { series: 'hedgerow_archive_partitions{state="following"}', values: 9+0x30 }
    promql_expr_test:
      - eval_time: 25m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="HedgerowBrokerUnreachable"}', value: 1 }
          - { labels: '{alertname="HedgerowRefusingPartitions"}', value: 1 }
          - { labels: '{alertname="HedgerowQuotasUnreadable"}', value: 1 }
          - { labels: '{alertname="HedgerowRefusingConnections"}', value: 1 }
          - { labels: '{alertname="HedgerowShortOfMemory"}', value: 1 }
          - { labels: '{alertname="HedgerowHedgesDenied"}', value: 1 }
          - { labels: '{alertname="HedgerowSlowFetches"}', value: 1 }
          - { labels: '{alertname="HedgerowArchivePartitionsIdle"}', value: 1 }

  - name: A wait at a gap is critical for as long as it lasts, and one that ends by itself is not
    interval: 1m
    input_series:
      - { series: 'hedgerow_consumer_waits_total{reason="gap"}', values: 0+60x20 1200+0x10 }
      - { series: 'hedgerow_consumer_waits_total{reason="unknown_topic"}', values: 0+0x8 5+0x20 }
      - { series: hedgerow_archive_open_gaps, values: 1+0x20 0+0x10 }
    promql_expr_test:
      - eval_time: 10m
        expr: &critical count by (alertname) (ALERTS{alertstate="firing", severity="critical"})
        exp_samples:
          - { labels: '{alertname="HedgerowConsumersWaiting"}', value: 1 }
          - { labels: '{alertname="HedgerowArchiveGap"}', value: 1 }
      - { eval_time: 25m, expr: *critical, exp_samples: [] }

  - name: Lag alerts with most of the broker's hour left, and never where the broker keeps everything
    interval: 1m
    input_series:
      - { series: 'hedgerow_archive_lag_age_seconds{topic="hour"}', values: 0+60x40 }
      - { series: 'hedgerow_archive_broker_retention_seconds{topic="hour"}', values: 3600+0x40 }
      - { series: 'hedgerow_archive_lag_age_seconds{topic="for-ever"}', values: 0+60x40 }
      - { series: 'hedgerow_archive_divergences_total{topic="cut"}', values: _x30 1+0x10 }
    promql_expr_test:
      - eval_time: 15m
        expr: &firing count by (topic, severity) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 21m
        expr: *firing
        exp_samples: [{ labels: '{topic="hour", severity="warning"}', value: 1 }]
      - eval_time: 33m
        expr: *firing
        exp_samples:
          - { labels: '{topic="hour", severity="warning"}', value: 1 }
          - { labels: '{topic="hour", severity="critical"}', value: 1 }
          - { labels: '{topic="cut", severity="warning"}', value: 1 }
