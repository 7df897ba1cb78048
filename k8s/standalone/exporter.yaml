apiVersion: apps/v1
kind: Deployment
metadata:
  name: restart-loss
spec:
  strategy:
    type: Recreate # A SQLite ledger has one writer.
  template:
    spec:
      serviceAccountName: restart-loss
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: restart-loss
          image: restart-loss:0.1.0
          args: [run]
          ports:
            - name: loss-metrics
              containerPort: 10097
          startupProbe:
            httpGet:
              path: /healthz
              port: loss-metrics
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet:
              path: /readyz
              port: loss-metrics
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: loss-metrics
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 192Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: ledger
              mountPath: /var/lib/restart-loss
      volumes:
        - name: ledger
          persistentVolumeClaim:
            claimName: restart-loss-ledger
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: restart-loss-ledger
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: Service
metadata:
  name: restart-loss
spec:
  ports:
    - name: loss-metrics
      port: 10097
      targetPort: loss-metrics
