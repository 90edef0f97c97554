# Prometheus alert rules for orderd. docs/operations.md says what to do about each.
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

      - alert: OrderdRefusingOrders
        expr: sum by (job) (rate(grpc_server_handled_total{grpc_service="orders.v1.OrderService", grpc_method="Order", grpc_code="ResourceExhausted"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The queue is full or the server is overloaded, and new orders are refused.

      - alert: OrderdOrdersFailed
        expr: sum by (job) (increase(orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="exhausted"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Orders ran out of attempts. Mend the backend, then run orderctl retry --failed.

      # A rejection is final, so a backend that rejects by mistake loses orders quietly.
      - alert: OrderdOrdersRejected
        expr: |
          (sum by (job) (increase(orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="rejected"}[30m])) >= 5)
          / (
            sum by (job) (increase(orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="rejected"}[30m]))
            + sum by (job) (increase(orderd_attempts_total{method="/orders.v1.OrderService/Order", outcome="succeeded"}[30m]))
          ) > 0.5
        labels: {severity: critical}
        annotations:
          summary: "The backend rejected {{ $value | humanizePercentage }} of the orders that it decided in the last half hour."

      - alert: OrderdOrdersLate
        expr: max by (job) (orderd_oldest_call_age_seconds{method="/orders.v1.OrderService/Order"}) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The oldest unfinished order has waited {{ $value | humanizeDuration }}."

      - alert: OrderdBackendFailing
        expr: |
          sum by (job, method) (rate(orderd_attempts_total{outcome=~"error|panicked|stalled|timed_out"}[5m]))
            - sum by (job, method) (rate(orderd_calls_failed_total{cause="rejected"}[5m]))
          > 0.5 * sum by (job, method) (rate(orderd_attempts_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Most attempts of {{ $labels.method }} fail, rejections aside."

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
