apiVersion: apps/v1
kind: Deployment
metadata:
  name: extractor
  labels:
    app.kubernetes.io/name: extractor
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: extractor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: extractor
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: extractor
          image: extractor:0.1.0
          env:
            - name: STEP_SECONDS
              value: "5"
          ports:
            - name: http
              containerPort: 8000
          readinessProbe:
            tcpSocket:
              port: http
            periodSeconds: 1
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: extractor
spec:
  selector:
    app.kubernetes.io/name: extractor
  ports:
    - name: http
      port: 8000
      targetPort: http
