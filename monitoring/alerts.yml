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

      - alert: ThadamBirthInDoubt
        expr: increase(thadam_sink_values_in_doubt_total[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Dataset {{ $labels.sink }} may have missed a Sparkplug birth. `thadam status` names the node to rebirth."

      - alert: ThadamWalUnreadable
        expr: thadam_sink_unreadable == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The disk will not give messages that wait for sink {{ $labels.sink }}. Run `thadam wal verify`."

      # Every count of loss under one name, with its kind in the label `loss`. The last line is for
      # boxes that run 0.1.0, which has no `thadam_source_losses_total`.
      - record: thadam:losses
        expr: >-
          thadam_source_losses_total
          or thadam_sink_losses_total
          or label_replace(thadam_sink_dropped_messages_total, "loss", "dropped", "", "")
          or label_replace(thadam_sink_damaged_messages_total, "loss", "damaged", "", "")
          or label_replace(thadam_sink_expired_messages_total, "loss", "expired", "", "")
          or label_replace(thadam_sink_skipped_messages_total, "loss", "skipped", "", "")
          or label_replace(thadam_sink_possibly_lost_events_total, "loss", "possibly_lost", "", "")
          or label_replace(thadam_sink_quarantine_purged_events_total, "loss", "quarantine_purged", "", "")
          or label_replace(thadam_quarantine_dropped_entries_total, "loss", "quarantine_dropped", "", "")
          or label_replace(thadam_source_sessions_lost_total, "loss", "sessions_lost", "", "")

      # A count differs from the last that was seen over 15 minutes ago. `increase` would miss a loss
      # from before the first scrape, or from while the box was off or out of reach.
      - alert: ThadamDataLost
        expr: >-
          last_over_time(thadam:losses[15m]) > 0
          unless last_over_time(thadam:losses[15m]) == last_over_time(thadam:losses[14d] offset 15m)
        labels: { severity: critical }
        annotations:
          summary: "Data was lost: {{ $labels.loss }}. `thadam status` has the count, and the log the cause."
