version: v2
modules:
  - path: proto
  - path: examples/primes/proto
  - path: active/internal/proto
  - path: active/testdata
    lint:
      use:
        - BASIC
lint:
  use:
    - STANDARD
  except:
    # Every active method answers with Ticket or Empty, which is what lets one
    # proxy serve them all. These two rules want a response type per method.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
