# Shows a later answer and notifications. The example backend calls back ten
# seconds after an order for a piano, and logs each order that finishes.
# It calls back in plain text, so under TLS a piano is confirmed only when it is
# sent again, after the callback timeout.
#
# This is a file of its own because it adds a token whose default is public.
# Add it to COMPOSE_FILE in .env; docs/compose.md has the steps, and an order to try.

x-replica: &replica
  environment:
    ORDERD_CALLBACK_TIMEOUT: ${ORDERD_CALLBACK_TIMEOUT:-1m}
    ORDERD_NOTIFY_URL: ${ORDERD_NOTIFY_URL-http://backend:8090}
    # Give only one token, as the example backend takes no list.
    ORDERD_BACKEND_TOKEN: &backend-token ${ORDERD_BACKEND_TOKEN-dev-backend-token}

services:
  orderd-1: *replica
  orderd-2: *replica

  backend:
    command: [--listen, ":8090", --orderd, "orderd-1:50051,orderd-2:50051"]
    environment:
      BACKEND_TOKEN: *backend-token
