apiVersion: apps/v1
kind: Deployment
metadata:
  name: restart-loss
spec:
  replicas: 1
  strategy:
    type: Recreate # A SQLite ledger has one writer.
  template:
    spec:
      serviceAccountName: restart-loss
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: restart-loss
          image: restart-loss:0.1.0
          args: [run]
          envFrom:
            - secretRef:
                name: restart-loss-env
                optional: true
          env:
            - name: RESTART_LOSS_CONFIG
              value: /etc/restart-loss/settings.yaml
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
            - name: settings
              mountPath: /etc/restart-loss
              readOnly: true
      volumes:
        - name: ledger
          persistentVolumeClaim:
            claimName: restart-loss-ledger
        - name: settings
          configMap:
            name: restart-loss-settings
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
---
# Any pod may scrape it, since the metrics show no run id. Nothing else may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: restart-loss
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: restart-loss
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 10097
