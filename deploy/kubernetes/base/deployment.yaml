apiVersion: apps/v1
kind: Deployment
metadata:
  name: orderd
  labels:
    app.kubernetes.io/name: orderd
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: orderd
  # An old pod stops only once its successor is ready, so a bad setting takes nothing down.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: orderd
    spec:
      # Longer than ORDERD_SHUTDOWN_DELAY, ORDERD_DRAIN and the 4 s that an exit can take.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      # Kubernetes would add variables that begin with ORDERD_ and look like settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        # The secret's files belong to root and to this group, through which orderd reads them.
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: orderd
      containers:
        - name: orderd
          # No image is published. This name cannot be pulled, so an overlay must replace it.
          image: registry.invalid/orderd
          envFrom:
            - configMapRef:
                name: orderd
          env:
            - name: ORDERD_STORE
              valueFrom:
                secretKeyRef:
                  name: orderd
                  key: store
          ports:
            - name: grpc
              containerPort: 50051
            - name: http
              containerPort: 8051
          # /healthz answers once the store is migrated, for which this allows ten minutes.
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          # /healthz ignores the store, so an outage of PostgreSQL restarts no pod.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
          # There is no limit on CPU, because a throttled replica is late to renew its lease.
          resources:
            requests:
              cpu: 250m
              memory: 512Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: secrets
              mountPath: /etc/orderd
              readOnly: true
      volumes:
        - name: secrets
          secret:
            secretName: orderd
            defaultMode: 0440
