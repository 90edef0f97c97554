# Replicas of orderd on a PostgreSQL that you provide. An overlay such as
# ../example adds the image and the backend; docs/deploy.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml

# The map's name ends in a hash of its contents, so changing a setting replaces the pods.
configMapGenerator:
  - name: orderd
    literals:
      - ORDERD_LISTEN=:50051
      - ORDERD_HTTP_LISTEN=:8051
      - ORDERD_CLIENT_TOKEN_FILE=/etc/orderd/client.token
      - ORDERD_ADMIN_TOKEN_FILE=/etc/orderd/admin.token
      - ORDERD_WEBHOOK_SECRET_FILE=/etc/orderd/webhook.secret
      - ORDERD_LOG_FORMAT=json
      # A pod still gets new connections for a moment after it is told to stop.
      - ORDERD_SHUTDOWN_DELAY=5s
      - ORDERD_DRAIN=30s
