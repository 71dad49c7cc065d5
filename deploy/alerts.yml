# Prometheus alert rules for `whowrote serve`, scraped as the job "whowrote".
# Collectors that share a ledger report the same ledger gauges, hence `max`.
groups:
  - name: whowrote-collector
    rules:
      - alert: WhowroteCollectorDown
        expr: up{job="whowrote"} == 0 or absent(up{job="whowrote"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The collector is not answering.
          description: The SDK's evidence waits in its journals. Other pipelines' spans are being lost.

      - alert: WhowroteLedgerDown
        expr: whowrote_ledger_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The ledger cannot be read or written.
          description: Look for "storage failed" in the collector's log. The disk may be full.

      - alert: WhowrotePushingBack
        expr: rate(whowrote_requests_total{status="503"}[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The collector is turning requests away.
          description: Stock exporters give up after a few seconds. Check the ledger, or add a collector.

      - alert: WhowroteRequestsRefused
        expr: increase(whowrote_requests_total{status=~"400|401|415|421"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A sender's requests are refused with {{ $labels.status }}."
          description: Its own log has the cause. Check its token, endpoint and protocol.

      - alert: WhowroteItemsRejected
        expr: increase(whowrote_items_total{outcome="rejected"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Invalid {{ $labels.signal }} were received."
          description: "`whowrote audit` lists them, each with its reason."

      - alert: WhowroteJudgingBehind
        expr: whowrote_backlog_events > 100000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Evidence is stored faster than it is judged.
          description: Look for "judging failed" in the collector's log.

      - alert: WhowroteRankingBehind
        expr: max(min_over_time(whowrote_unranked_traces[15m])) > 5000
        labels: { severity: warning }
        annotations:
          summary: Ranking is behind, so new suspects and some findings are late.
          description: It waits while ingest is busy. Look for "ranking failed" in the log, or add a collector.

      - alert: WhowroteWebhookFailing
        expr: whowrote_webhook_failing_seconds > 300
        labels: { severity: warning }
        annotations:
          summary: Alerts are not reaching the webhook. They wait, and none is lost.
          description: Look for "alerting failed" in the collector's log.

  - name: whowrote-evidence
    rules:
      - alert: WhowroteHighSuspect
        expr: max(whowrote_high_suspects) > 0
        labels: { severity: critical }
        annotations:
          summary: A live memory may be poisoned.
          description: "`whowrote suspects` gives the reasons. Suspend it, undo it or dismiss it."

      - alert: WhowroteEvidenceMissing
        expr: max(delta(whowrote_account{entry="missing"}[30m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Events were emitted, and have not arrived.
          description: "`whowrote audit` names the producers and turns."

      - alert: WhowroteProducerSilent
        expr: max(delta(whowrote_producers{state="silent"}[30m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: An agent's process fell silent without its final count.
          description: Answers are not exhaustive until its journal is taken in. Keep WHOWROTE_HOME on a volume.

      - alert: WhowroteNewFindings
        expr: max by (rule) (delta(whowrote_findings{rule!="incomplete-turn"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "There are new {{ $labels.rule }} findings."
          description: The collector's log has each one's trace id. Fix them, or accept them with `whowrote ack`.

      - alert: WhowroteTurnsUnproved
        expr: |
          sum(max by (status) (delta(whowrote_turns{status=~"incomplete|quarantined"}[1h])))
            / (sum(max by (status) (delta(whowrote_turns[1h]))) > 0) > 0.01
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of recent turns are incomplete or quarantined.
          description: "`whowrote audit` says what each one lacks."
