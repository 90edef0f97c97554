# Adds TLS to both ports of both replicas, from tls/cert.pem and tls/key.pem.
# TLS_DIR names another directory.
#
# Add this file to COMPOSE_FILE in .env. With -f instead, a later command that
# lacks the flag would bring the replicas back without TLS. docs/compose.md has
# the steps, and shows how to make a certificate.
#
# For mutual TLS, put your clients' authorities in tls/clients.pem, and set
# ORDERD_TLS_CLIENT_CA=/tls/clients.pem. The health check presents the server's own
# certificate, so that certificate must allow client authentication, and clients.pem
# must hold its authority too.

x-tls: &tls
  environment:
    ORDERD_TLS_CERT: ${ORDERD_TLS_CERT:-/tls/cert.pem}
    ORDERD_TLS_KEY: ${ORDERD_TLS_KEY:-/tls/key.pem}
  # The directory, not its files, so that a renewed certificate shows through.
  volumes:
    - ${TLS_DIR:-./tls}:/tls:ro
  group_add:
    - ${TLS_GROUP:?set it to the number of a group that may read the key}

services:
  orderd-1: *tls
  orderd-2: *tls
