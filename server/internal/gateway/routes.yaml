# The route of each RPC. They are kept out of the protos, which then compile
# without Google's annotations. Run `make generate` after a change.
type: google.api.Service
config_version: 3
http:
  rules:
    - selector: orders.v1.OrderService.Order
      post: /v1/orders
      body: "*"
    - selector: orders.v1.OrderService.OrderBatch
      post: /v1/orders:batch
      body: "*"
    - selector: orders.v1.OrderService.ListOrders
      get: /v1/orders
    - selector: orders.v1.OrderService.GetOrder
      get: /v1/orders/{order_number}
    - selector: orders.v1.OrderService.FindOrderDetails
      post: /v1/orders/{order_number}:find
      body: "*"
    - selector: orders.v1.OrderService.CancelOrder
      post: /v1/orders/{order_number}:cancel
      body: "*"
    - selector: orders.v1.OrderService.AmendOrder
      post: /v1/orders/{order.order_number}:amend
      body: "*"
    - selector: orders.v1.OrderService.CompleteOrder
      post: /v1/orders/{order_number}:complete
      body: "*"
    - selector: orders.v1.OrderService.HeartbeatOrder
      post: /v1/orders/{order_number}:heartbeat
      body: "*"
    - selector: orders.v1.OrderService.FetchWork
      post: /v1/work:fetch
      body: "*"
    - selector: orders.v1.OrderService.EraseOrder
      post: /v1/orders/{order_number}:erase
      body: "*"
    - selector: orders.v1.OrderService.ListOrderEvents
      get: /v1/events
    - selector: orders.v1.OrderService.WatchOrderEvents
      get: /v1/events:watch

    - selector: active.v1.TicketService.ListTickets
      get: /v1/tickets
    - selector: active.v1.TicketService.GetTicket
      get: /v1/tickets/{id}
    - selector: active.v1.TicketService.WatchTicket
      get: /v1/tickets/{id}:watch
    - selector: active.v1.TicketService.CancelTicket
      post: /v1/tickets/{id}:cancel
      body: "*"
    - selector: active.v1.TicketService.RetryTicket
      post: /v1/tickets/{id}:retry
      body: "*"

    - selector: active.v1.PoolService.GetPool
      get: /v1/pool
    - selector: active.v1.PoolService.PausePool
      post: /v1/pool:pause
      body: "*"
    - selector: active.v1.PoolService.ResumePool
      post: /v1/pool:resume
      body: "*"
    - selector: active.v1.PoolService.SetLimit
      post: /v1/pool:setLimit
      body: "*"

    - selector: active.v1.AuditService.ListAuditEntries
      get: /v1/audit
