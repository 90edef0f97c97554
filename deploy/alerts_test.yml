# promtool test rules deploy/alerts_test.yml
#
# Each case shows a harmless state first and the fault after it, and lists every
# alert that fires, so a rule that cries wolf fails too.
rule_files: [alerts.yml]
tests:
  - name: a replica stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="orderd", instance="a"}', values: 1 0 1 1 0x10}
    promql_expr_test:
      - {eval_time: 1m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})'}
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdDown"}', value: 1}]}

  - name: no replica is known
    interval: 1m
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdDown"}', value: 1}]}

  - name: the store blinks, then stays down
    interval: 1m
    input_series:
      - &up {series: 'up{job="orderd", instance="a"}', values: 1x60}
      - {series: 'orderd_store_up{job="orderd", instance="a"}', values: 1 0 1 0x10}
      - {series: 'orderd_lease_held{job="orderd", instance="a"}', values: 1 0 1 0x10}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing}
      - {eval_time: 5m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdStoreDown"}', value: 1}]}

  - name: a lease is lost for a moment, then for good, while the store takes commits
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_store_up{job="orderd", instance="a"}', values: 1x13}
      - {series: 'orderd_lease_held{job="orderd", instance="a"}', values: 1 0 1 0x10}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing}
      - {eval_time: 5m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdLeaseLost"}', value: 1}]}

  - name: a job fails for a minute, then for good, while the store takes commits
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_store_up{job="orderd", instance="a"}', values: 1x15}
      - {series: 'orderd_job_failing_seconds{job="orderd", instance="a", name="sweep"}', values: 0x15}
      - {series: 'orderd_job_failing_seconds{job="orderd", instance="a", name="publish"}', values: 0 10 70 0 0+60x10}
    promql_expr_test:
      - {eval_time: 2m, expr: *firing}
      - {eval_time: 7m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdJobFailing"}', value: 1}]}
    alert_rule_test:
      - eval_time: 7m
        alertname: OrderdJobFailing
        exp_alerts:
          - exp_labels: {job: orderd, instance: a, name: publish, severity: critical}
            exp_annotations:
              summary: The publish job of a has failed for 3m 0s. The log says why.
              runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdjobfailing

  - name: one order is refused, then a stream of them
    interval: 1m
    input_series:
      - *up
      - series: 'grpc_server_handled_total{job="orderd", grpc_service="orders.v1.OrderService", grpc_method="Order", grpc_code="ResourceExhausted"}'
        values: 0 1x10 2+50x10
    promql_expr_test:
      - {eval_time: 1m, expr: *firing}
      - {eval_time: 20m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdRefusingOrders"}', value: 1}]}

  - name: orders are rejected, then one runs out of attempts
    interval: 1m
    input_series:
      - *up
      - {series: &confirmed 'orderd_calls_succeeded_total{job="orderd", method="/orders.v1.OrderService/Order"}', values: 0+20x20}
      - {series: &rejected 'orderd_calls_failed_total{job="orderd", method="/orders.v1.OrderService/Order", cause="rejected"}', values: 0+5x20}
      - {series: 'orderd_calls_failed_total{job="orderd", method="/orders.v1.OrderService/Order", cause="exhausted"}', values: 0x10 1x10}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 12m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdOrdersFailed"}', value: 1}]}

  - name: some cards are declined, then every order is rejected
    interval: 1m
    input_series:
      - *up
      - {series: *confirmed, values: 0+6x30 180x30}
      - {series: *rejected, values: 0+4x30 130+10x29}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing}
      - {eval_time: 40m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdOrdersRejected"}', value: 1}]}

  - name: on a quiet night two orders are rejected, then one after another
    interval: 1m
    input_series:
      - *up
      - {series: *confirmed, values: 0x60}
      - {series: *rejected, values: 0x10 1 2x20 3+1x10}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing}
    alert_rule_test:
      - eval_time: 40m
        alertname: OrderdOrdersRejected
        exp_alerts:
          - exp_labels: {job: orderd, severity: critical}
            exp_annotations:
              summary: "The backend rejected 100% of the orders that it answered in the last half hour."
              runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdordersrejected

  - name: two replicas see one late order
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_unheld_wait_seconds{job="orderd", instance="a", method="/orders.v1.OrderService/Order"}', values: 0+60x30}
      - {series: 'orderd_unheld_wait_seconds{job="orderd", instance="b", method="/orders.v1.OrderService/Order"}', values: 0+60x30}
    promql_expr_test:
      - {eval_time: 18m, expr: *firing}
    alert_rule_test:
      - eval_time: 25m
        alertname: OrderdOrdersLate
        exp_alerts:
          - exp_labels: {job: orderd, severity: warning}
            exp_annotations:
              summary: An order that no pause or limit holds back has waited 25m 0s.
              runbook_url: https://github.com/orderd/orderd/blob/main/docs/runbooks.md#orderdorderslate

  - name: the backend rejects most orders, then fails them
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_attempts_total{job="orderd", method="m", outcome="succeeded"}', values: 0+2x50}
      - {series: 'orderd_attempts_total{job="orderd", method="m", outcome="error"}', values: 0+8x50}
      - {series: 'orderd_attempt_run_seconds_count{job="orderd", method="m"}', values: 0+10x50}
      - {series: 'orderd_calls_failed_total{job="orderd", method="m", cause="rejected"}', values: 0+8x20 160x30}
    promql_expr_test:
      - {eval_time: 28m, expr: *firing}
      - {eval_time: 40m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdBackendFailing"}', value: 1}]}

  - name: orders wait for their start time or a callback, with lookups in line behind them, and then a callback is missed
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_calls{job="orderd", method="/orders.v1.OrderService/Order", state="scheduled"}', values: 500x60}
      - {series: &awaiting 'orderd_calls{job="orderd", instance="a", method="/orders.v1.OrderService/Order", state="awaiting"}', values: 20x40 19x19}
      - {series: 'orderd_calls{job="orderd", method="/orders.v1.OrderService/FindOrderDetails", state="queued"}', values: 3x60}
      - {series: 'orderd_oldest_call_age_seconds{job="orderd", method="/orders.v1.OrderService/FindOrderDetails"}', values: 0+60x60}
      - {series: 'orderd_unheld_wait_seconds{job="orderd", method="/orders.v1.OrderService/Order"}', values: 0x40 2460+60x19}
    promql_expr_test:
      - {eval_time: 40m, expr: *firing}
      - {eval_time: 50m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdOrdersLate"}', value: 1}]}

  - name: a warehouse takes most orders for later and rejects a few at once, then rejects all
    interval: 1m
    input_series:
      - *up
      - {series: *confirmed, values: 0x60}
      - {series: *awaiting, values: 0+9x30 270x30}
      - {series: 'orderd_calls{job="orderd", instance="b", method="/orders.v1.OrderService/Order", state="awaiting"}', values: 0+9x30 270x30}
      - {series: *rejected, values: 0+1x30 40+10x29}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing}
      - {eval_time: 46m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdOrdersRejected"}', value: 1}]}

  - name: a warehouse takes most orders for later and fails a few attempts, then never calls back
    interval: 1m
    input_series:
      - *up
      - {series: *rejected, values: 0x60}
      - {series: 'orderd_attempt_run_seconds_count{job="orderd", method="/orders.v1.OrderService/Order"}', values: 0+10x60}
      - {series: 'orderd_attempts_total{job="orderd", method="/orders.v1.OrderService/Order", outcome="error"}', values: 0+1x60}
      - {series: 'orderd_attempts_total{job="orderd", method="/orders.v1.OrderService/Order", outcome="stalled"}', values: 0x30 9+9x29}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing}
      - {eval_time: 50m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdBackendFailing"}', value: 1}]}

  - name: the receiver of notifications is down for ten minutes, then for good
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_oldest_call_age_seconds{job="orderd", instance="a", method="/orders.v1.Notifications/Deliver"}', values: 0+60x10 0+60x40}
      - {series: 'orderd_oldest_call_age_seconds{job="orderd", instance="b", method="/orders.v1.Notifications/Deliver"}', values: 0+60x10 0+60x40}
      - {series: 'orderd_attempts_total{job="orderd", method="/orders.v1.Notifications/Deliver", outcome="error"}', values: 0+10x50}
      - {series: 'orderd_attempt_run_seconds_count{job="orderd", method="/orders.v1.Notifications/Deliver"}', values: 0+10x50}
      - {series: 'orderd_calls_failed_total{job="orderd", method="/orders.v1.Notifications/Deliver", cause="rejected"}', values: 0x50}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing}
      - {eval_time: 30m, expr: *firing}
      - {eval_time: 35m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdNotificationsUndelivered"}', value: 1}]}

  - name: the backend answers an order that was cancelled
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_late_answers_total{job="orderd", method="/orders.v1.OrderService/Order"}', values: 0x10 1x30}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing}
      - {eval_time: 12m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdCancelledOrderAnswered"}', value: 1}]}

  - name: a burst is paced for three minutes, then a quota is for an hour, with breaks
    interval: 1m
    input_series:
      - *up
      - {series: &paced 'orderd_paced{job="orderd", instance="a", method="/orders.v1.OrderService/Order"}', values: 0 1x2 0x10 1x4 0 1x4 0 1x33}
      - {series: &runs 'orderd_attempt_run_seconds_count{job="orderd", instance="a", method="/orders.v1.OrderService/Order"}', values: 0+600x60}
      - {series: 'orderd_attempt_errors_total{job="orderd", instance="a", method="/orders.v1.OrderService/Order", cause="throttled"}', values: 0+100x60}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing}
      - {eval_time: 26m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdPacing"}', value: 1}]}
      - {eval_time: 60m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdPacing"}', value: 1}]}

  - name: a dead backend is paced, until its orders are all cancelled
    interval: 1m
    input_series:
      - *up
      - {series: *paced, values: 1x60}
      - {series: *runs, values: 0+60x40 2400x19}
      - {series: 'orderd_attempt_errors_total{job="orderd", instance="a", method="/orders.v1.OrderService/Order", cause="unreachable"}', values: 0+60x40 2400x19}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 20m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdPacing"}', value: 1}]}
      - {eval_time: 50m, expr: *firing}

  - name: a pause is forgotten
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_paused{job="orderd", instance="a"}', values: 1x40}
    promql_expr_test:
      - {eval_time: 29m, expr: *firing}
      - {eval_time: 31m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdPaused"}', value: 1}]}

  - name: a handler returns late, then three never do
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_handlers_abandoned{job="orderd", instance="a"}', values: 1x5 0x5 3x20}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing}
      - {eval_time: 25m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdHandlersAbandoned"}', value: 1}]}

  - name: one batch finds the queue full, then all do, while each is answered OK
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_calls_refused_total{job="orderd", method="/orders.v1.OrderService/Order"}', values: 0 300x10 400+100x10}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing}
      - {eval_time: 20m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdRefusingOrders"}', value: 1}]}

  - name: an order expires unsent
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_calls_expired_total{job="orderd", method="/orders.v1.OrderService/Order"}', values: 0x10 1x30}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing}
      - {eval_time: 12m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdOrdersExpired"}', value: 1}]}
      - {eval_time: 30m, expr: *firing}

  - name: a shop sends a batch every five minutes, and each finds the queue full
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_calls_refused_total{job="orderd", method="/orders.v1.OrderService/Order"}', values: 0x4 100x4 200x4 300x4 400x4 500x4 600x30}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 26m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdRefusingOrders"}', value: 1}]}
      - {eval_time: 45m, expr: *firing}

  - name: a replica misses some scrapes, and then a new one ends the orders that expired in an outage before its first scrape
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_calls_expired_total{job="orderd", instance="a", method="/orders.v1.OrderService/Order"}', values: 7x20 stale _x5 7x30}
      - {series: 'orderd_calls_expired_total{job="orderd", instance="b", method="/orders.v1.OrderService/Order"}', values: _x40 3x20}
      - {series: 'orderd_calls_failed_total{job="orderd", instance="b", method="/orders.v1.OrderService/Order", cause="exhausted"}', values: _x40 1x20}
    promql_expr_test:
      - {eval_time: 38m, expr: *firing}
      - {eval_time: 42m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdOrdersExpired"}', value: 1}, {labels: '{alertname="OrderdOrdersFailed"}', value: 1}]}
      - {eval_time: 58m, expr: *firing}

  - name: an order is answered at its third sending, and another never
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_stuck_calls{job="orderd", method="/orders.v1.OrderService/Order", cause="silent"}', values: 0 1x2 0x10 1x30}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing}
      - {eval_time: 25m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdOrdersUnanswered"}', value: 1}]}

  - name: refunds fail once now and then, and then one keeps failing, with long pauses
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_undo_failures_total{job="orderd", method="/orders.v1.OrderService/Order", backend="payments"}', values: 0+1x24 25x16 26x16}
      - {series: 'orderd_undo_failures_total{job="orderd", method="/orders.v1.OrderService/Order", backend="stock"}', values: 0x60}
      - {series: 'orderd_stuck_calls{job="orderd", method="/orders.v1.OrderService/Order", cause="undo"}', values: 0x20 1x39}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing}
      - {eval_time: 25m, expr: *firing}
      - {eval_time: 35m, expr: &firingAt 'count by (alertname, backend) (ALERTS{alertstate="firing"})', exp_samples: [{labels: '{alertname="OrderdUndoFailing", backend="payments"}', value: 1}]}
      - {eval_time: 57m, expr: *firingAt, exp_samples: [{labels: '{alertname="OrderdUndoFailing", backend="payments"}', value: 1}]}

  - name: a paused account has old orders, and then an order of another is late
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_oldest_call_age_seconds{job="orderd", method="/orders.v1.OrderService/Order"}', values: 3600+60x60}
      - {series: 'orderd_unheld_wait_seconds{job="orderd", method="/orders.v1.OrderService/Order"}', values: 0x30 60+60x29}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing}
      - {eval_time: 55m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdOrdersLate"}', value: 1}]}

  - name: an account is paused for a night, and then forgotten
    interval: 5m
    input_series:
      - {series: 'up{job="orderd", instance="a"}', values: 1x400}
      - {series: 'orderd_oldest_call_age_seconds{job="orderd", method="/orders.v1.OrderService/Order"}', values: 0+300x400}
      - {series: 'orderd_unheld_wait_seconds{job="orderd", method="/orders.v1.OrderService/Order"}', values: 0x400}
    promql_expr_test:
      - {eval_time: 24h30m, expr: *firing}
      - {eval_time: 26h, expr: *firing, exp_samples: [{labels: '{alertname="OrderdOrdersHeld"}', value: 1}]}

  - name: an order is late by a day, and nothing holds it back
    interval: 5m
    input_series:
      - {series: 'up{job="orderd", instance="a"}', values: 1x20}
      - {series: 'orderd_oldest_call_age_seconds{job="orderd", method="/orders.v1.OrderService/Order"}', values: 90000+300x20}
      - {series: 'orderd_unheld_wait_seconds{job="orderd", method="/orders.v1.OrderService/Order"}', values: 90000+300x20}
    promql_expr_test:
      - {eval_time: 90m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdOrdersLate"}', value: 1}]}

  - name: on a quiet night one order keeps failing, then one backend of two goes down at two orders a minute
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_backend_silent_seconds{job="orderd", method="/orders.v1.OrderService/Order", backend="warehouse"}', values: 0+60x60}
      - {series: 'orderd_backend_errors_total{job="orderd", method="/orders.v1.OrderService/Order", backend="warehouse", cause="other"}', values: 0+1x20 25+5x39}
      - {series: 'orderd_backend_calls{job="orderd", method="/orders.v1.OrderService/Order", backend="warehouse", state="retrying"}', values: 1x20 3+2x39}
      - {series: 'orderd_backend_known{job="orderd", method="/orders.v1.OrderService/Order", backend="warehouse"}', values: 1x60}
      - {series: 'orderd_backend_silent_seconds{job="orderd", method="/orders.v1.OrderService/Order", backend="payments", instance="a"}', values: 0+60x60}
      - {series: 'orderd_backend_silent_seconds{job="orderd", method="/orders.v1.OrderService/Order", backend="payments", instance="b"}', values: 20x60}
      - {series: 'orderd_backend_errors_total{job="orderd", method="/orders.v1.OrderService/Order", backend="payments", cause="other"}', values: 0+9x60}
      - {series: 'orderd_backend_calls{job="orderd", method="/orders.v1.OrderService/Order", backend="payments", state="retrying"}', values: 9x60}
      - {series: 'orderd_backend_known{job="orderd", method="/orders.v1.OrderService/Order", backend="payments"}', values: 1x60}
    promql_expr_test:
      - {eval_time: 28m, expr: *firing}
      - {eval_time: 33m, expr: *firingAt, exp_samples: [{labels: '{alertname="OrderdBackendDown", backend="warehouse"}', value: 1}]}

  - name: a backend is paused in its outage, so its orders wait and none fails
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_backend_silent_seconds{job="orderd", method="/orders.v1.OrderService/Order", backend="stock"}', values: 0+60x40}
      - {series: 'orderd_backend_errors_total{job="orderd", method="/orders.v1.OrderService/Order", backend="stock", cause="other"}', values: 0+9x10 90x30}
      - {series: 'orderd_backend_calls{job="orderd", method="/orders.v1.OrderService/Order", backend="stock", state="retrying"}', values: 9x40}
      - {series: 'orderd_backend_known{job="orderd", method="/orders.v1.OrderService/Order", backend="stock"}', values: 1x40}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: [{labels: '{alertname="OrderdBackendDown"}', value: 1}]}
      - {eval_time: 35m, expr: *firing}

  - name: a deploy takes a backend from one replica, and then from the other
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_backend_calls{job="orderd", method="/orders.v1.OrderService/Order", backend="labels", state="queued"}', values: 4x40}
      - {series: 'orderd_backend_known{job="orderd", method="/orders.v1.OrderService/Order", backend="labels", instance="a"}', values: 0x40}
      - {series: 'orderd_backend_known{job="orderd", method="/orders.v1.OrderService/Order", backend="labels", instance="b"}', values: 1x20 0x19}
    promql_expr_test:
      - {eval_time: 23m, expr: *firing}
      - {eval_time: 28m, expr: *firingAt, exp_samples: [{labels: '{alertname="OrderdBackendUnknown", backend="labels"}', value: 1}]}

  - name: a till is off with nothing to do, then packs one order for long, and then is off while orders wait
    interval: 1m
    input_series:
      - *up
      - {series: 'orderd_backend_known{job="orderd", method="/orders.v1.OrderService/Order", backend="till"}', values: 1x60}
      - {series: 'orderd_backend_fetches{job="orderd", method="/orders.v1.OrderService/Order", backend="till"}', values: 1x60}
      - {series: 'orderd_backend_silent_seconds{job="orderd", method="/orders.v1.OrderService/Order", backend="till"}', values: 0+60x19 0+60x40}
      - {series: 'orderd_backend_calls{job="orderd", method="/orders.v1.OrderService/Order", backend="till", state="queued"}', values: 0x19 2x40}
      - {series: 'orderd_backend_calls{job="orderd", method="/orders.v1.OrderService/Order", backend="till", state="running"}', values: 0x19 1x19 0x20}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing}
      - {eval_time: 45m, expr: *firing}
      - {eval_time: 52m, expr: *firingAt, exp_samples: [{labels: '{alertname="OrderdNobodyFetching", backend="till"}', value: 1}]}
