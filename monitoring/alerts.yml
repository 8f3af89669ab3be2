# Alert rules for Prometheus. They expect Thadam to be scraped as the job `thadam`.
groups:
  - name: thadam
    rules:
      - alert: ThadamDown
        expr: up{job="thadam"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. Check the box, the service and the token."

      - alert: ThadamNotCapturing
        expr: thadam_source_state{state="running"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Source {{ $labels.source }} is not capturing. `thadam status` says why."

      - alert: ThadamNotDelivering
        expr: thadam_sink_state{state="running"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Sink {{ $labels.sink }} is not delivering. `thadam status` says why."

      - alert: ThadamBacklogOld
        expr: thadam_sink_oldest_waiting_seconds > 3600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Sink {{ $labels.sink }} is over an hour behind."

      - alert: ThadamWalFilling
        expr: thadam_wal_owed_bytes / thadam_wal_max_bytes > 0.8 or thadam_wal_time_left_seconds < 3600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The WAL is nearly full. Restore delivery, or raise wal.max_disk."

      - alert: ThadamEventsRejected
        expr: increase(thadam_sink_rejected_events_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Sink {{ $labels.sink }} rejected events. `thadam quarantine list` says why."

      - alert: ThadamQuarantineFilling
        expr: thadam_quarantine_bytes / thadam_quarantine_max_bytes > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Quarantine is over half full. Retry or purge its entries."

      - alert: ThadamMessagesUnmatched
        expr: increase(thadam_unmatched_messages_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages arrive that no sink takes. `thadam status` shows the last topic."

      - alert: ThadamDataLost
        expr: >-
          increase(thadam_sink_dropped_messages_total[15m]) > 0
          or increase(thadam_sink_damaged_messages_total[15m]) > 0
          or increase(thadam_sink_possibly_lost_events_total[15m]) > 0
          or increase(thadam_quarantine_dropped_entries_total[15m]) > 0
          or increase(thadam_source_sessions_lost_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Data was dropped, damaged or missed. The log gives the cause."
