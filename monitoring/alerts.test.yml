# Run with `promtool test rules alerts.test.yml`. Each alert is first quiet, and then fires.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a box that stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="thadam", instance="box"}', values: 1x4 0x10 }
      - { series: 'up{job="other", instance="box"}', values: 0x15 }
    alert_rule_test:
      - { alertname: ThadamDown, eval_time: 6m }
      - alertname: ThadamDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, job: thadam, instance: box }
            exp_annotations:
              summary: "box does not answer. Check the box, the service and the token."

  - name: a source that stays down, after a blip
    interval: 1m
    input_series:
      - { series: 'thadam_source_state{source="fleet", state="running"}', values: 1 0 1 1 0x10 }
      - { series: 'thadam_source_state{source="fleet", state="failed"}', values: 0x14 }
    alert_rule_test:
      - { alertname: ThadamNotCapturing, eval_time: 5m }
      - alertname: ThadamNotCapturing
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, source: fleet, state: running }
            exp_annotations:
              summary: "Source fleet is not capturing. `thadam status` says why."

  - name: a long outage of the uplink
    interval: 1m
    input_series:
      - { series: 'thadam_sink_state{sink="uplink", state="running"}', values: 1 0x20 }
    alert_rule_test:
      - { alertname: ThadamNotDelivering, eval_time: 9m }
      - alertname: ThadamNotDelivering
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, sink: uplink, state: running }
            exp_annotations:
              summary: "Sink uplink is not delivering. `thadam status` says why."

  - name: a backlog that ages
    interval: 1m
    input_series:
      - { series: 'thadam_sink_oldest_waiting_seconds{sink="uplink"}', values: 0+60x90 }
    alert_rule_test:
      - { alertname: ThadamBacklogOld, eval_time: 65m }
      - alertname: ThadamBacklogOld
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning, sink: uplink }
            exp_annotations:
              summary: "Sink uplink is over an hour behind."

  - name: a WAL that is mostly owed, and one that fills fast
    interval: 1m
    input_series:
      - { series: 'thadam_wal_owed_bytes{instance="slow"}', values: 10x9 90x10 }
      - { series: 'thadam_wal_max_bytes{instance="slow"}', values: 100x20 }
      - { series: 'thadam_wal_time_left_seconds{instance="fast"}', values: 9000x9 600x10 }
    alert_rule_test:
      - { alertname: ThadamWalFilling, eval_time: 12m }
      - alertname: ThadamWalFilling
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, instance: slow }
            exp_annotations:
              summary: "The WAL is nearly full. Restore delivery, or raise wal.max_disk."
          - exp_labels: { severity: critical, instance: fast }
            exp_annotations:
              summary: "The WAL is nearly full. Restore delivery, or raise wal.max_disk."

  - name: a new rejection
    interval: 1m
    input_series:
      - { series: 'thadam_sink_rejected_events_total{sink="uplink"}', values: 3x9 4x10 }
    alert_rule_test:
      - { alertname: ThadamEventsRejected, eval_time: 9m }
      - alertname: ThadamEventsRejected
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, sink: uplink }
            exp_annotations:
              summary: "Sink uplink rejected events. `thadam quarantine list` says why."

  - name: a quarantine that fills
    interval: 1m
    input_series:
      - { series: 'thadam_quarantine_bytes', values: 10x9 60x10 }
      - { series: 'thadam_quarantine_max_bytes', values: 100x20 }
    alert_rule_test:
      - { alertname: ThadamQuarantineFilling, eval_time: 12m }
      - alertname: ThadamQuarantineFilling
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Quarantine is over half full. Retry or purge its entries."

  - name: a message that no sink takes
    interval: 1m
    input_series:
      - { series: 'thadam_unmatched_messages_total', values: 0x9 1x10 }
    alert_rule_test:
      - { alertname: ThadamMessagesUnmatched, eval_time: 9m }
      - alertname: ThadamMessagesUnmatched
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Messages arrive that no sink takes. `thadam status` shows the last topic."

  - name: each way to lose data
    interval: 1m
    input_series:
      - { series: 'thadam_sink_dropped_messages_total{instance="a"}', values: 0x9 1x10 }
      - { series: 'thadam_sink_damaged_messages_total{instance="b"}', values: 0x9 1x10 }
      - { series: 'thadam_sink_possibly_lost_events_total{instance="c"}', values: 0x9 1x10 }
      - { series: 'thadam_quarantine_dropped_entries_total{instance="d"}', values: 0x9 1x10 }
      - { series: 'thadam_source_sessions_lost_total{instance="e"}', values: 0x9 1x10 }
    alert_rule_test:
      - { alertname: ThadamDataLost, eval_time: 9m }
      - alertname: ThadamDataLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: "Data was dropped, damaged or missed. The log gives the cause."
          - exp_labels: { severity: critical, instance: b }
            exp_annotations:
              summary: "Data was dropped, damaged or missed. The log gives the cause."
          - exp_labels: { severity: critical, instance: c }
            exp_annotations:
              summary: "Data was dropped, damaged or missed. The log gives the cause."
          - exp_labels: { severity: critical, instance: d }
            exp_annotations:
              summary: "Data was dropped, damaged or missed. The log gives the cause."
          - exp_labels: { severity: critical, instance: e }
            exp_annotations:
              summary: "Data was dropped, damaged or missed. The log gives the cause."
