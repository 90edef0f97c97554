ARG GO_IMAGE=golang:1.26

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=
RUN CGO_ENABLED=0 go build -trimpath \
        -ldflags="-s -w -X github.com/orderd/orderd/internal/version.release=${VERSION}" \
        -o /out/ ./cmd/orderd ./cmd/orderctl ./examples/webhook \
    && mkdir -p /base/data /base/etc/ssl/certs \
    && cp /etc/ssl/certs/ca-certificates.crt /base/etc/ssl/certs/

# Root certificates for an HTTPS backend, and a directory for a SQLite store.
FROM scratch AS base
COPY --from=build /base/etc /etc
COPY --from=build --chown=65532:65532 /base/data /data
WORKDIR /data
USER 65532:65532

FROM base AS example-backend
COPY --from=build /out/webhook /usr/bin/
EXPOSE 8090
HEALTHCHECK --interval=2s --timeout=5s --retries=5 CMD ["webhook", "--listen", ":8090", "--probe"]
ENTRYPOINT ["webhook"]
CMD ["--listen", ":8090"]

FROM base AS orderd
COPY --from=build /out/orderd /out/orderctl /usr/bin/
ENV ORDERD_LISTEN=:50051 ORDERD_HTTP_LISTEN=:8051
EXPOSE 50051 8051
HEALTHCHECK --interval=2s --timeout=5s --retries=5 --start-period=30s CMD ["orderd", "health"]
ENTRYPOINT ["orderd"]
