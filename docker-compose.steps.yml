# Makes the stack a shop of three steps: it charges, reserves and ships, and undoes
# that if an order is rejected or cancelled.
#
# Add it to COMPOSE_FILE in .env, after docker-compose.callbacks.yml; docs/compose.md has orders to try.

x-replica: &replica
  environment:
    ORDERD_BACKENDS: ${ORDERD_BACKENDS:-/etc/orderd/backends.yaml}
  volumes:
    - ./examples/webhook/backends.yaml:/etc/orderd/backends.yaml:ro

services:
  orderd-1: *replica
  orderd-2: *replica
