version: v2
# `make generate` runs this from the root. It is apart from the template there,
# which also covers protos that orderd does not serve.
inputs:
  - directory: proto
plugins:
  # Standalone, so that the packages that Go clients import do not depend on grpc-gateway.
  - local: bin/protoc-gen-grpc-gateway
    out: server/internal/gateway
    strategy: all
    opt:
      - module=github.com/orderd/orderd
      - grpc_api_configuration=server/internal/gateway/routes.yaml
      - standalone=true
  - local: bin/protoc-gen-openapiv2
    out: server/internal/gateway/gen
    strategy: all
    opt:
      - grpc_api_configuration=server/internal/gateway/routes.yaml
      - openapi_configuration=server/internal/gateway/openapi.yaml
      - openapi_naming_strategy=fqn
      - allow_merge=true
      - merge_file_name=orderd
