version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - modernize
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    # Imports run one way. Each rule of the runtime lists the parts that some others may use.
    depguard:
      rules:
        runtime:
          list-mode: lax
          files: ["**/active/**", "!**/gen/**", "!$test"]
          deny:
            - {pkg: github.com/orderd/orderd/server, desc: &layers "see the imports in docs/architecture.md"}
            - {pkg: github.com/orderd/orderd/service, desc: *layers}
            - {pkg: github.com/orderd/orderd/client, desc: *layers}
            - {pkg: github.com/orderd/orderd/gen/orders, desc: *layers}
            - {pkg: github.com/orderd/orderd/internal/orderspec, desc: *layers}
        service:
          list-mode: lax
          files: ["**/service/**", "!$test"]
          deny:
            - {pkg: github.com/orderd/orderd/server, desc: *layers}
            - {pkg: github.com/orderd/orderd/client, desc: *layers}
        clients:
          list-mode: lax
          files: ["**/client/**", "**/cmd/orderctl/**", "!$test"]
          deny:
            - {pkg: github.com/orderd/orderd/active, desc: *layers}
            - {pkg: github.com/orderd/orderd/server, desc: *layers}
            - {pkg: github.com/orderd/orderd/service, desc: *layers}
        leaves:
          list-mode: lax
          files: ["**/active/internal/call/**", "**/active/internal/limit/**", "**/active/internal/pace/**", "**/active/internal/pool/**", "**/active/internal/wake/**", "!$test"]
          allow:
            - github.com/orderd/orderd/active/internal/gen
          deny:
            - {pkg: github.com/orderd/orderd/active/internal/, desc: *layers}
        planner:
          list-mode: lax
          files: ["**/active/internal/plan/**", "**/active/internal/telemetry/**", "!$test"]
          allow:
            - github.com/orderd/orderd/active/internal/plan
            - github.com/orderd/orderd/active/internal/call
            - github.com/orderd/orderd/active/internal/limit
            - github.com/orderd/orderd/active/internal/pace
            - github.com/orderd/orderd/active/internal/pool
          deny:
            - {pkg: github.com/orderd/orderd/active/internal/, desc: *layers}
        stores:
          list-mode: lax
          files: ["**/active/internal/store/**", "**/active/internal/commit/**", "!$test"]
          allow:
            - github.com/orderd/orderd/active/internal/pace
            - github.com/orderd/orderd/active/internal/call
            - github.com/orderd/orderd/active/internal/limit
            - github.com/orderd/orderd/active/internal/plan
            - github.com/orderd/orderd/active/internal/store
            - github.com/orderd/orderd/active/internal/wake
          deny:
            - {pkg: github.com/orderd/orderd/active/internal/, desc: *layers}
        followers:
          list-mode: lax
          files: ["**/active/internal/erase/**", "**/active/internal/feed/**", "**/active/internal/watch/**", "!$test"]
          allow:
            - github.com/orderd/orderd/active/internal/call
            - github.com/orderd/orderd/active/internal/commit
            - github.com/orderd/orderd/active/internal/gen
            - github.com/orderd/orderd/active/internal/plan
            - github.com/orderd/orderd/active/internal/store
          deny:
            - {pkg: github.com/orderd/orderd/active/internal/, desc: *layers}
        attempts:
          list-mode: lax
          files: ["**/active/internal/run/**", "!$test"]
          allow:
            - github.com/orderd/orderd/active/internal/call
            - github.com/orderd/orderd/active/internal/commit
            - github.com/orderd/orderd/active/internal/pace
            - github.com/orderd/orderd/active/internal/plan
            - github.com/orderd/orderd/active/internal/pool
            - github.com/orderd/orderd/active/internal/store
            - github.com/orderd/orderd/active/internal/telemetry
            - github.com/orderd/orderd/active/internal/wake
          deny:
            - {pkg: github.com/orderd/orderd/active/internal/, desc: *layers}
        jobs:
          list-mode: lax
          files: ["**/active/internal/upkeep/**", "!$test"]
          allow:
            - github.com/orderd/orderd/active/internal/call
            - github.com/orderd/orderd/active/internal/commit
            - github.com/orderd/orderd/active/internal/erase
            - github.com/orderd/orderd/active/internal/limit
            - github.com/orderd/orderd/active/internal/plan
            - github.com/orderd/orderd/active/internal/store
            - github.com/orderd/orderd/active/internal/wake
          deny:
            - {pkg: github.com/orderd/orderd/active/internal/, desc: *layers}
  exclusions:
    presets:
      - comments
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/orderd/orderd
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
