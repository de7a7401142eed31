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
      - { series: hedgerow_memory_waiters, values: 3+0x30 }
      - { series: 'hedgerow_store_requests_total{role="primary"}', values: 0+100x30 }
      - { series: 'hedgerow_hedges_total{outcome="no_budget"}', values: 0+10x30 }
      - { series: 'hedgerow_fetch_duration_seconds_bucket{outcome="records", le="1"}', values: 0+90x30 }
      - { series: 'hedgerow_fetch_duration_seconds_bucket{outcome="records", le="5"}', values: 0+100x30 }
      - { series: 'hedgerow_fetch_duration_seconds_bucket{outcome="records", le="+Inf"}', values: 0+100x30 }
      - { series: 'hedgerow_archive_partitions{state="stopped"}', values: 1+0x30 }
      - { series: 'hedgerow_archive_partitions{state="following"}', values: 9+0x30 }
    promql_expr_test:
      - eval_time: 25m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - { labels: '{alertname="HedgerowBrokerUnreachable"}', value: 1 }
          - { labels: '{alertname="HedgerowRefusingPartitions"}', value: 1 }
          - { labels: '{alertname="HedgerowShortOfMemory"}', value: 1 }
          - { labels: '{alertname="HedgerowHedgesDenied"}', value: 1 }
          - { labels: '{alertname="HedgerowSlowFetches"}', value: 1 }
          - { labels: '{alertname="HedgerowArchivePartitionsIdle"}', value: 1 }
