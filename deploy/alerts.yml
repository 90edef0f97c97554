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
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderddown

      - alert: OrderdStoreDown
        expr: orderd_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its store, and refuses calls."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdstoredown

      # While the store is down no lease can be renewed, and OrderdStoreDown says so.
      - alert: OrderdLeaseLost
        expr: orderd_lease_held == 0 unless orderd_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot renew its lease, and runs no orders."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdleaselost

      # Probes pass meanwhile. The gauge is 0 while the whole store is down, which OrderdStoreDown reports.
      - alert: OrderdJobFailing
        expr: orderd_job_failing_seconds > 2 * 60
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.name }} job of {{ $labels.instance }} has failed for {{ $value | humanizeDuration }}. The log says why."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdjobfailing

      # A batch is answered OK whatever becomes of its orders, so a full queue shows only in the first counter.
      # Batches may be minutes apart, so refusals that come back count as much as those that go on.
      - alert: OrderdRefusingOrders
        expr: |
          sum by (job) (rate(orderd_calls_refused_total{method="/orders.v1.OrderService/Order"}[2m])) > 0
          or sum by (job) (rate(grpc_server_handled_total{grpc_service="orders.v1.OrderService", grpc_method=~"Order|OrderBatch", grpc_code="ResourceExhausted"}[2m])) > 0
          or (
            sum by (job) (rate(orderd_calls_refused_total{method="/orders.v1.OrderService/Order"}[10m])) > 0
            and sum by (job) (rate(orderd_calls_refused_total{method="/orders.v1.OrderService/Order"}[30m] offset 15m)) > 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: New orders are refused. The queue is full, an account has all the unfinished orders that its limit allows, or the server is overloaded.
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdrefusingorders

      # After an outage, a new replica ends the expired orders before it is first scraped, so its counters show
      # no increase. This rule and the next therefore also take all that a new series starts with.
      - alert: OrderdOrdersFailed
        expr: |
          sum by (job) (increase(orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="exhausted"}[15m])) > 0
          or sum by (job) (
            orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="exhausted"}
            unless last_over_time(orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="exhausted"}[1d] offset 15m)
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: Orders ran out of attempts. Mend the backend, cancel those that must not ship, then run orderctl retry --failed.
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdordersfailed

      - alert: OrderdOrdersExpired
        expr: |
          sum by (job) (increase(orderd_calls_expired_total{method="/orders.v1.OrderService/Order"}[15m])) > 0
          or sum by (job) (
            orderd_calls_expired_total{method="/orders.v1.OrderService/Order"}
            unless last_over_time(orderd_calls_expired_total{method="/orders.v1.OrderService/Order"}[1d] offset 15m)
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: Orders expired before they could be fulfilled, and were cancelled.
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdordersexpired

      # One silence is no news: sending the order again is what mends a lost callback.
      - alert: OrderdOrdersUnanswered
        expr: max by (job) (orderd_stuck_calls{method="/orders.v1.OrderService/Order", cause="silent"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A backend goes silent each time that it is sent the same order. Such orders: {{ $value }}."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdordersunanswered

      # The counter names the backend. The gauge tells one undoing that keeps failing from many that fail once.
      - alert: OrderdUndoFailing
        expr: |
          sum by (job, backend) (increase(orderd_undo_failures_total{method="/orders.v1.OrderService/Order"}[20m])) > 0
          and on (job) orderd_stuck_calls{method="/orders.v1.OrderService/Order", cause="undo"} > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Backend {{ $labels.backend }} keeps failing to undo a step, so a customer may be left charged."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdundofailing

      # A rejection is final and nothing else reports it, so a fault in the backend's own rules,
      # such as an empty stock table, would lose orders quietly.
      # The growth of the orders that await a callback counts among the answers. Otherwise a
      # backend that rejects at once and confirms hours later would seem to reject them all.
      - alert: OrderdOrdersRejected
        expr: |
          (sum by (job) (increase(orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="rejected"}[30m])) >= 5)
          / sum by (job) (
            increase(orderd_calls_failed_total{method="/orders.v1.OrderService/Order", cause="rejected"}[30m])
            or increase(orderd_calls_succeeded_total{method="/orders.v1.OrderService/Order"}[30m])
            or max by (job, state) (delta(orderd_calls{method="/orders.v1.OrderService/Order", state="awaiting"}[30m])) > 0
          ) > 0.5
        labels: {severity: critical}
        annotations:
          summary: "The backend rejected {{ $value | humanizePercentage }} of the orders that it answered in the last half hour."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdordersrejected

      - alert: OrderdCancelledOrderAnswered
        expr: sum by (job) (increase(orderd_late_answers_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The backend answered an order that was cancelled, so its goods may have shipped. The log names it.
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdcancelledorderanswered

      # The wait leaves out orders that are scheduled, await a callback, or are held by a pause or a limit.
      - alert: OrderdOrdersLate
        expr: max by (job) (orderd_unheld_wait_seconds{method="/orders.v1.OrderService/Order"}) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An order that no pause or limit holds back has waited {{ $value | humanizeDuration }}."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdorderslate

      # This is how a forgotten pause of one account or backend comes to light.
      - alert: OrderdOrdersHeld
        expr: |
          max by (job) (orderd_oldest_call_age_seconds{method="/orders.v1.OrderService/Order"}) > 24 * 3600
          unless max by (job) (orderd_unheld_wait_seconds{method="/orders.v1.OrderService/Order"}) > 24 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A pause or a limit has held an order back for over a day.
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdordersheld

      - alert: OrderdNotificationsUndelivered
        expr: max by (job) (orderd_oldest_call_age_seconds{method="/orders.v1.Notifications/Deliver"}) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The oldest undelivered notification has waited {{ $value | humanizeDuration }}."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdnotificationsundelivered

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
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdbackendfailing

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
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdpacing

      # This goes by silence and not by a rate, so it holds for a shop of any size. With fewer than three orders
      # failing, those may be at fault themselves. The window for errors outlasts the longest pause before a retry.
      - alert: OrderdBackendDown
        expr: |
          min by (job, backend) (orderd_backend_silent_seconds{method="/orders.v1.OrderService/Order"}) > 5 * 60
          and sum by (job, backend) (increase(orderd_backend_errors_total{method="/orders.v1.OrderService/Order", cause!="rejected"}[20m])) > 0
          and sum by (job, backend) (max by (job, backend, state) (orderd_backend_calls{method="/orders.v1.OrderService/Order", state=~"retrying|running"})) >= 3
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Backend {{ $labels.backend }} has failed every order for a quarter of an hour."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdbackenddown

      - alert: OrderdBackendUnknown
        expr: |
          max by (job, backend) (orderd_backend_calls{method="/orders.v1.OrderService/Order", state=~"queued|retrying"}) > 0
          unless max by (job, backend) (orderd_backend_known{method="/orders.v1.OrderService/Order"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Orders wait for backend {{ $labels.backend }}, which is in no replica's backends file."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdbackendunknown

      # A fetcher that holds work has no need to fetch more.
      - alert: OrderdNobodyFetching
        expr: |
          min by (job, backend) (orderd_backend_silent_seconds{method="/orders.v1.OrderService/Order"}) > 5 * 60
          and max by (job, backend) (orderd_backend_fetches{method="/orders.v1.OrderService/Order"}) == 1
          and max by (job, backend) (orderd_backend_calls{method="/orders.v1.OrderService/Order", state=~"queued|retrying"}) > 0
          unless max by (job, backend) (orderd_backend_calls{method="/orders.v1.OrderService/Order", state=~"running|awaiting"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Orders wait for backend {{ $labels.backend }}, and nobody fetches them."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdnobodyfetching

      - alert: OrderdPaused
        expr: max by (job) (orderd_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The pool has been paused for half an hour. orderctl pool resume ends that.
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdpaused

      - alert: OrderdHandlersAbandoned
        expr: orderd_handlers_abandoned > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} handlers on {{ $labels.instance }} ignore their context. Past --max-abandoned it exits."
          runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdhandlersabandoned
