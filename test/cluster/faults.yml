# Laid over docker-compose.yml for the fault test: the witness takes the example
# backend's place, and learns from the URL which replica is calling.

x-replica: &replica
  # A replica that dies by itself stays dead, for the test to see.
  restart: "no"
  # Docker would ask the host's resolver for a container that is down.
  dns: 127.0.0.1

services:
  orderd-1:
    <<: *replica
    environment:
      ORDERD_FULFILL_URL: http://backend:8090/orderd-1
      ORDERD_DETAILS_URL: http://backend:8090/orderd-1

  orderd-2:
    <<: *replica
    environment:
      ORDERD_FULFILL_URL: http://backend:8090/orderd-2
      ORDERD_DETAILS_URL: http://backend:8090/orderd-2

  backend:
    restart: "no"
    entrypoint: [/witness]
    command: [-seed, "${SEED}"]
    volumes:
      - ${WITNESS}:/witness:ro
    ports:
      - 127.0.0.1:${WITNESS_PORT}:8090
