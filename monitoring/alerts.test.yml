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

  - name: a birth that stays in doubt, and one that a rebirth mends
    interval: 1m
    input_series:
      - { series: 'thadam_sink_values_in_doubt_total{sink="metrics"}', values: 0x4 1+1x20 }
      - { series: 'thadam_sink_values_in_doubt_total{sink="mended"}', values: 0x4 3x20 }
    alert_rule_test:
      - { alertname: ThadamBirthInDoubt, eval_time: 12m }
      - alertname: ThadamBirthInDoubt
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: warning, sink: metrics }
            exp_annotations:
              summary: "Dataset metrics may have missed a Sparkplug birth. `thadam status` names the node to rebirth."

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

  - name: a segment that cannot be read
    interval: 1m
    input_series:
      - { series: 'thadam_sink_unreadable{sink="uplink"}', values: 0 1 0 0 1x10 }
    alert_rule_test:
      - { alertname: ThadamWalUnreadable, eval_time: 5m }
      - alertname: ThadamWalUnreadable
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, sink: uplink }
            exp_annotations:
              summary: "The disk will not give messages that wait for sink uplink. Run `thadam wal verify`."

  - name: each way to lose data
    interval: 1m
    input_series:
      - { series: 'thadam_sink_dropped_messages_total{sink="uplink"}', values: 0x19 1x30 }
      - { series: 'thadam_sink_damaged_messages_total{sink="uplink"}', values: 0x19 1x30 }
      - { series: 'thadam_sink_expired_messages_total{sink="uplink"}', values: 0x19 1x30 }
      - { series: 'thadam_sink_skipped_messages_total{sink="uplink"}', values: 0x19 1x30 }
      - { series: 'thadam_sink_possibly_lost_events_total{sink="uplink"}', values: 0x19 1x30 }
      - { series: 'thadam_sink_quarantine_purged_events_total{sink="uplink"}', values: 0x19 1x30 }
      - { series: 'thadam_quarantine_dropped_entries_total', values: 0x19 1x30 }
      - { series: 'thadam_source_sessions_lost_total{source="fleet"}', values: 0x19 1x30 }
      # These have no series until they count something.
      - { series: 'thadam_source_losses_total{source="fleet", loss="cut_short"}', values: _x20 1x30 }
      - { series: 'thadam_sink_losses_total{sink="table", loss="journals_damaged"}', values: _x20 1x30 }
    alert_rule_test:
      - { alertname: ThadamDataLost, eval_time: 19m }
      - alertname: ThadamDataLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, sink: uplink, loss: dropped }
            exp_annotations:
              summary: "Data was lost: dropped. `thadam status` has the count, and the log the cause."
          - exp_labels: { severity: critical, sink: uplink, loss: damaged }
            exp_annotations:
              summary: "Data was lost: damaged. `thadam status` has the count, and the log the cause."
          - exp_labels: { severity: critical, sink: uplink, loss: expired }
            exp_annotations:
              summary: "Data was lost: expired. `thadam status` has the count, and the log the cause."
          - exp_labels: { severity: critical, sink: uplink, loss: skipped }
            exp_annotations:
              summary: "Data was lost: skipped. `thadam status` has the count, and the log the cause."
          - exp_labels: { severity: critical, sink: uplink, loss: possibly_lost }
            exp_annotations:
              summary: "Data was lost: possibly_lost. `thadam status` has the count, and the log the cause."
          - exp_labels: { severity: critical, sink: uplink, loss: quarantine_purged }
            exp_annotations:
              summary: "Data was lost: quarantine_purged. `thadam status` has the count, and the log the cause."
          - exp_labels: { severity: critical, loss: quarantine_dropped }
            exp_annotations:
              summary: "Data was lost: quarantine_dropped. `thadam status` has the count, and the log the cause."
          - exp_labels: { severity: critical, source: fleet, loss: sessions_lost }
            exp_annotations:
              summary: "Data was lost: sessions_lost. `thadam status` has the count, and the log the cause."
          - exp_labels: { severity: critical, source: fleet, loss: cut_short }
            exp_annotations:
              summary: "Data was lost: cut_short. `thadam status` has the count, and the log the cause."
          - exp_labels: { severity: critical, sink: table, loss: journals_damaged }
            exp_annotations:
              summary: "Data was lost: journals_damaged. `thadam status` has the count, and the log the cause."
      - { alertname: ThadamDataLost, eval_time: 36m }

  - name: a session that is lost while the box is off for 20 minutes, and then a restart
    interval: 1m
    input_series:
      - series: 'thadam_source_losses_total{source="fleet", loss="sessions_lost"}'
        values: 0x9 stale _x19 1x29 stale _x19 1x20
      - series: 'thadam_source_sessions_lost_total{source="fleet"}'
        values: 0x9 stale _x19 1x29 stale _x19 1x20
    alert_rule_test:
      - { alertname: ThadamDataLost, eval_time: 29m }
      - alertname: ThadamDataLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, source: fleet, loss: sessions_lost }
            exp_annotations:
              summary: "Data was lost: sessions_lost. `thadam status` has the count, and the log the cause."
      - { alertname: ThadamDataLost, eval_time: 46m }
      - { alertname: ThadamDataLost, eval_time: 65m }
      - { alertname: ThadamDataLost, eval_time: 80m }
      - { alertname: ThadamDataLost, eval_time: 90m }

  - name: a count that is 1 at the first scrape, and rises while the box is out of reach for a day
    interval: 1m
    input_series:
      - { series: 'thadam_sink_dropped_messages_total{sink="uplink"}', values: 1x29 stale _x1439 2x30 }
    alert_rule_test:
      - alertname: ThadamDataLost
        eval_time: 0m
        exp_alerts:
          - exp_labels: { severity: critical, sink: uplink, loss: dropped }
            exp_annotations:
              summary: "Data was lost: dropped. `thadam status` has the count, and the log the cause."
      - { alertname: ThadamDataLost, eval_time: 16m }
      - { alertname: ThadamDataLost, eval_time: 1469m }
      - alertname: ThadamDataLost
        eval_time: 1470m
        exp_alerts:
          - exp_labels: { severity: critical, sink: uplink, loss: dropped }
            exp_annotations:
              summary: "Data was lost: dropped. `thadam status` has the count, and the log the cause."
      - { alertname: ThadamDataLost, eval_time: 1486m }

  - name: a loss just before the box goes off, and the same count again in a new data directory
    interval: 1m
    input_series:
      - { series: 'thadam_sink_damaged_messages_total{sink="uplink"}', values: 0x19 3 stale _x18 0x19 3x20 }
    alert_rule_test:
      - alertname: ThadamDataLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: critical, sink: uplink, loss: damaged }
            exp_annotations:
              summary: "Data was lost: damaged. `thadam status` has the count, and the log the cause."
      - { alertname: ThadamDataLost, eval_time: 40m }
      - { alertname: ThadamDataLost, eval_time: 59m }
      - alertname: ThadamDataLost
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: critical, sink: uplink, loss: damaged }
            exp_annotations:
              summary: "Data was lost: damaged. `thadam status` has the count, and the log the cause."
