# Two replicas of orderd on PostgreSQL, with the example backend:
#
#   docker compose up --build
#
# The default secrets are public, so every port is published on loopback only.
# Set the variables in the shell or in a file named .env; docs/compose.md has recipes.
# If you cannot pull GO_IMAGE or POSTGRES_IMAGE, docs/testing.md shows how to build stand-ins.
# docker-compose.callbacks.yml adds a callback and notifications, and docker-compose.steps.yml three steps.

# Make your own with: echo "whsec_$(openssl rand -base64 32)"
# Secrets in ORDERD_WEBHOOK_SECRET_FILE sign requests beside this one, which the example backend needs.
x-webhook-secret: &webhook-secret ${ORDERD_WEBHOOK_SECRET:-whsec_ZGV2ZWxvcG1lbnQgb25seSwgbm90IGEgc2VjcmV0}

x-build: &build
  context: .
  args:
    GO_IMAGE: ${GO_IMAGE:-golang:1.26}

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *confined
  build: *build
  networks: [default, database]
  depends_on:
    postgres:
      condition: service_healthy
    backend:
      condition: service_started
  # Longer than the shutdown delay and the drain together, so raise it with ORDERD_DRAIN.
  stop_grace_period: ${STOP_GRACE_PERIOD:-15s}

# Every variable of orderd is here, so each reaches the replicas from .env or the shell.
x-settings: &settings
  ORDERD_LISTEN: ${ORDERD_LISTEN-:50051}
  ORDERD_HTTP_LISTEN: ${ORDERD_HTTP_LISTEN-:8051}
  ORDERD_STORE: ${ORDERD_STORE-postgres://orderd@postgres/orderd?sslmode=disable}
  PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:-dev-postgres-password}
  # Separate several tokens with commas.
  ORDERD_CLIENT_TOKEN: ${ORDERD_CLIENT_TOKEN-dev-client-token}
  ORDERD_ADMIN_TOKEN: ${ORDERD_ADMIN_TOKEN-dev-admin-token}
  # orderd ignores these once it has a token file.
  ORDERD_PLACEHOLDER_TOKEN: ${ORDERD_PLACEHOLDER_TOKEN:-dev-client-token,dev-admin-token,dev-backend-token}
  # Without TLS, tokens cross only this machine's loopback and the stack's own network.
  ORDERD_PLAINTEXT: ${ORDERD_PLAINTEXT:-true}
  ORDERD_FULFILL_URL: ${ORDERD_FULFILL_URL-http://backend:8090}
  ORDERD_DETAILS_URL: ${ORDERD_DETAILS_URL-http://backend:8090}
  ORDERD_WEBHOOK_SECRET: *webhook-secret
  ORDERD_SHUTDOWN_DELAY: ${ORDERD_SHUTDOWN_DELAY:-1s}
  ORDERD_QUEUE_LIMIT:
  ORDERD_RETENTION:
  ORDERD_ORDER_RETENTION:
  ORDERD_AUDIT_RETENTION:
  ORDERD_EVENT_RETENTION:
  ORDERD_START_PAUSED:
  ORDERD_LEASE:
  ORDERD_FULFILL_COMMAND:
  ORDERD_BACKENDS:
  ORDERD_DETAILS_COMMAND:
  ORDERD_NOTIFY_URL:
  ORDERD_NO_NOTIFY:
  ORDERD_CALLBACK_TIMEOUT:
  ORDERD_NO_BACKEND:
  ORDERD_STRICT_REPLIES:
  ORDERD_WEBHOOK_SECRET_FILE:
  ORDERD_WORKERS:
  ORDERD_HEARTBEAT_TIMEOUT:
  ORDERD_TIMEOUT:
  ORDERD_MAX_ATTEMPTS:
  ORDERD_RETRY_MIN:
  ORDERD_RETRY_MAX:
  ORDERD_PACE:
  ORDERD_MAX_ABANDONED:
  ORDERD_CLIENT_TOKEN_FILE:
  ORDERD_BACKEND_TOKEN:
  ORDERD_BACKEND_TOKEN_FILE:
  ORDERD_VIEWER_TOKEN:
  ORDERD_VIEWER_TOKEN_FILE:
  ORDERD_SUPPORT_TOKEN:
  ORDERD_SUPPORT_TOKEN_FILE:
  ORDERD_ADMIN_TOKEN_FILE:
  ORDERD_TLS_CERT:
  ORDERD_TLS_KEY:
  ORDERD_TLS_CLIENT_CA:
  ORDERD_INSECURE:
  ORDERD_DRAIN:
  ORDERD_LOG_LEVEL:
  ORDERD_LOG_FORMAT:
  OTEL_EXPORTER_OTLP_ENDPOINT:
  TZ:

services:
  orderd-1:
    <<: *replica
    environment:
      <<: *settings
      ORDERD_NODE: ${ORDERD_NODE:-orderd}-1
    ports:
      - 127.0.0.1:${GRPC_PORT_1:-50051}:50051
      - 127.0.0.1:${HTTP_PORT_1:-8051}:8051

  orderd-2:
    <<: *replica
    environment:
      <<: *settings
      ORDERD_NODE: ${ORDERD_NODE:-orderd}-2
    ports:
      - 127.0.0.1:${GRPC_PORT_2:-50052}:50051
      - 127.0.0.1:${HTTP_PORT_2:-8052}:8051

  # The example backend forgets its parcels when it restarts.
  backend:
    <<: *confined
    build:
      <<: *build
      target: example-backend
    environment:
      WEBHOOK_SECRET: *webhook-secret

  postgres:
    # Any version from 15 on, but a volume opens only with the major version that created it.
    # To change that, move the orders with pg_dump.
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    networks: [database]
    environment:
      POSTGRES_USER: orderd
      POSTGRES_PASSWORD: *postgres-password
      # The images' default directory changed in version 18, so this names one that every version uses.
      PGDATA: /data
    volumes:
      - orders:/data
    healthcheck:
      # Over TCP, as the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, orderd]
      interval: 2s
      timeout: 5s
      retries: 5
      start_period: 60s

networks:
  database:
    internal: true

volumes:
  orders:
