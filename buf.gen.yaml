version: v2
clean: true
# `make tools` builds the plugins, at the versions in tools/go.mod.
plugins:
  - local: bin/protoc-gen-go
    out: gen
    opt: paths=source_relative
  - local: bin/protoc-gen-go-grpc
    out: gen
    opt: paths=source_relative
