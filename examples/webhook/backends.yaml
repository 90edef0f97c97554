# A shop of three steps, for docker-compose.steps.yml. The example backend plays all three services.
backends:
  payments:  {url: "http://backend:8090/payments"}
  stock:     {url: "http://backend:8090/stock"}
  warehouse: {url: "http://backend:8090/warehouse", callback_timeout: 1m}
steps:
  - {name: charge,  backend: payments,  undo: send}
  - {name: reserve, backend: stock,     undo: send}
  - {name: ship,    backend: warehouse, undo: send}
