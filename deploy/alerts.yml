# Prometheus alert rules for orderd. docs/runbooks.md says what to do about each.
#
# They expect a scrape job named orderd. Every replica reports the whole queue,
# so its gauges are taken with max, and each replica's own counters with sum.
groups:
  - name: orderd
    rules:
      - alert: OrderdDown
        expr: up{job="orderd"} == 0 or absent(up{job="orderd"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica of orderd does not answer, or there is none.

      - alert: OrderdStoreDown
        expr: orderd_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its store, and refuses calls."

      # While the store is down no lease can be renewed, and OrderdStoreDown says so.
      - alert: OrderdLeaseLost
        expr: orderd_lease_held == 0 unless orderd_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot renew its lease, and runs no orders."

      # Probes pass meanwhile. The gauge is 0 while the whole store is down, which OrderdStoreDown reports.
      - alert: OrderdJobFailing
        expr: orderd_job_failing_seconds > 2 * 60
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.name }} job of {{ $labels.instance }} has failed for {{ $value | humanizeDuration }}. The log says why."

      - alert: OrderdRefusingOrders
        expr: sum by (job) (rate(grpc_server_handled_total{grpc_service="orders.v1.OrderService", grpc_method="Order", grpc_code="ResourceExhausted"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: New orders are refused. The queue is full, an account has all the unfinished orders that its limit allows, or the server is overloaded.

      - alert: OrderdOrdersFailed
        expr: sum by (job) (increase(orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="exhausted"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Orders ran out of attempts. Mend the backend, cancel those that must not ship, then run orderctl retry --failed.

      # A rejection is final and nothing else reports it, so a fault in the backend's own rules,
      # such as an empty stock table, would lose orders quietly.
      # The growth of the orders that await a callback counts among the answers. Otherwise a
      # backend that rejects at once and confirms hours later would seem to reject them all.
      - alert: OrderdOrdersRejected
        expr: |
          (sum by (job) (increase(orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="rejected"}[30m])) >= 5)
          / sum by (job) (
            increase(orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="rejected"}[30m])
            or increase(orderd_attempts_total{method="/orders.v1.OrderService/Order", outcome="succeeded"}[30m])
            or max by (job, state) (delta(orderd_calls{method="/orders.v1.OrderService/Order", state="awaiting"}[30m])) > 0
          ) > 0.5
        labels: {severity: critical}
        annotations:
          summary: "The backend rejected {{ $value | humanizePercentage }} of the orders that it answered in the last half hour."

      - alert: OrderdCancelledOrderAnswered
        expr: sum by (job) (increase(orderd_late_answers_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The backend answered an order that was cancelled, so its goods may have shipped. The log names it.

      # The age leaves out orders that wait for their start time or a callback. A lookup in line
      # behind one of them grows old with nothing wrong, so the rule looks at orders only. Orders that a
      # pause or a limit holds back do count, which is how a forgotten pause of one account comes to light.
      - alert: OrderdOrdersLate
        expr: max by (job) (orderd_oldest_call_age_seconds{method="/orders.v1.OrderService/Order"}) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The oldest unfinished order has waited {{ $value | humanizeDuration }}."

      - alert: OrderdNotificationsUndelivered
        expr: max by (job) (orderd_oldest_call_age_seconds{method="/orders.v1.Notifications/Deliver"}) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The oldest undelivered notification has waited {{ $value | humanizeDuration }}."

      # An attempt that awaits its callback has run but not ended, so failures must be most of the
      # runs as well as most of the ends. Notifications have the alert above.
      - alert: OrderdBackendFailing
        expr: |
          sum by (job, method) (rate(orderd_attempts_total{method!="/orders.v1.Notifications/Deliver", outcome=~"error|panicked|stalled|timed_out"}[5m]))
            - sum by (job, method) (rate(orderd_calls_failed_total{cause="rejected"}[5m]))
          > 0.5 * sum by (job, method) (rate(orderd_attempts_total[5m]))
          > 0.5 * sum by (job, method) (rate(orderd_attempt_run_seconds_count[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Most attempts of {{ $labels.method }} fail, rejections aside."

      # Against a quota pacing comes and goes, so a short break does not restart the wait. Only a healthy
      # answer ends pacing, so it stays on if nothing is left to send. The rule therefore asks for errors too.
      - alert: OrderdPacing
        expr: |
          max by (job, method) (max_over_time(orderd_paced[2m])) == 1
          and sum by (job, method) (rate(orderd_attempt_errors_total{cause!="rejected"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The backend of {{ $labels.method }} turns so many calls away that orderd has slowed down for it."

      # No order runs out of attempts in an outage, so OrderdOrdersFailed stays silent however long that lasts.
      - alert: OrderdBackendDown
        expr: |
          max by (job) (orderd_paced{method="/orders.v1.OrderService/Order"}) == 1
          and sum by (job) (rate(orderd_attempt_errors_total{method="/orders.v1.OrderService/Order", cause!="rejected"}[5m]))
            > 0.95 * sum by (job) (rate(orderd_attempt_run_seconds_count{method="/orders.v1.OrderService/Order"}[5m]))
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: The backend has taken next to no orders for half an hour. They wait, and go on by themselves once it is mended.

      - alert: OrderdPaused
        expr: max by (job) (orderd_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The pool has been paused for half an hour. orderctl pool resume ends that.

      - alert: OrderdHandlersAbandoned
        expr: orderd_handlers_abandoned > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} handlers on {{ $labels.instance }} ignore their context. Past --max-abandoned it exits."
