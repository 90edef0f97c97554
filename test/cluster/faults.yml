# Laid over docker-compose.yml for the fault test: the witness takes the example
# backend's place, and learns from the URL which replica is calling. PostgreSQL
# gets a standby, and the replicas know both servers.

x-replica: &replica
  # A replica that dies by itself stays dead, for the test to see.
  restart: "no"
  # Docker would ask the host's resolver for a container that is down.
  dns: 127.0.0.1
  build:
    context: ${SOURCE}
  volumes:
    - ./test/cluster/steps.yml:/steps.yml:ro

x-settings: &settings
  ORDERD_STORE: postgres://orderd@postgres,postgres-2/orderd?sslmode=disable
  ORDERD_CALLBACK_TIMEOUT: 1500ms
  ORDERD_NOTIFY_URL: ""

x-postgres: &postgres
  restart: "no"
  dns: 127.0.0.1
  entrypoint: [sh, /postgres-pair.sh]
  volumes:
    - ./test/cluster/postgres-pair.sh:/postgres-pair.sh:ro

services:
  postgres:
    <<: *postgres
    environment:
      PEER: postgres-2

  postgres-2:
    <<: *postgres
    image: ${POSTGRES_IMAGE:-postgres:17}
    networks: [database]
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      PEER: postgres
      POSTGRES_USER: orderd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-dev-postgres-password}

  orderd-1:
    <<: *replica
    environment:
      <<: *settings
      ORDERD_FULFILL_URL: http://backend:8090/orderd-1
      ORDERD_DETAILS_URL: http://backend:8090/orderd-1

  orderd-2:
    <<: *replica
    environment:
      <<: *settings
      ORDERD_FULFILL_URL: http://backend:8090/orderd-2
      ORDERD_DETAILS_URL: http://backend:8090/orderd-2

  backend:
    restart: "no"
    dns: 127.0.0.1
    entrypoint: [/witness]
    command: [-seed, "${SEED}", -token, "${ORDERD_ADMIN_TOKEN}"]
    volumes:
      - ${WITNESS}:/witness:ro
    ports:
      - 127.0.0.1:${WITNESS_PORT}:8090
