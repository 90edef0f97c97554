version: v2
# Each file goes where its go_package says. `make tools` builds the plugins, at
# the versions in tools/go.mod.
plugins:
  - local: bin/protoc-gen-go
    out: .
    opt: module=github.com/orderd/orderd
  - local: bin/protoc-gen-go-grpc
    out: .
    opt: module=github.com/orderd/orderd
