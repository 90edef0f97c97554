# An overlay to copy. Set the image and the backend's URL; docs/deploy.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: orderd

resources:
  - ../base

images:
  - name: registry.invalid/orderd
    newName: registry.example/orderd
    newTag: v1.0.0

# Any flag of orderd can be set here, as its ORDERD_ variable.
configMapGenerator:
  - name: orderd
    behavior: merge
    literals:
      - ORDERD_FULFILL_URL=https://shop.example/fulfill
      # Tokens then cross the cluster's network as they are. Unless a mesh encrypts it, use TLS instead.
      - ORDERD_PLAINTEXT=true
