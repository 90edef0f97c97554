# The backends file for the last part of the fault test. The witness stands for all three.
backends:
  payments:  {url: "http://backend:8090/steps"}
  stock:     {fetch: true}
  warehouse: {url: "http://backend:8090/steps"}
steps:
  - {name: charge,  backend: payments, undo: send}
  - {name: reserve, backend: stock,    undo: send}
  - {name: ship,    backend: warehouse}
