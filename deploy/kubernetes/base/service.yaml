apiVersion: v1
kind: Service
metadata:
  name: orderd
  labels:
    app.kubernetes.io/name: orderd
spec:
  selector:
    app.kubernetes.io/name: orderd
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
    - name: http
      port: 8051
      targetPort: http
