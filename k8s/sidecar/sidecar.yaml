apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      serviceAccountName: restart-loss
      automountServiceAccountToken: false # Only the sidecar gets the token.
      initContainers:
        - name: restart-loss
          image: restart-loss:0.1.0
          args: [run]
          restartPolicy: Always
          # It has no probes, since any probe of a sidecar can hold up the application.
          ports:
            - name: loss-metrics
              containerPort: 10097
          resources:
            requests:
              cpu: 10m
              memory: 128Mi
            limits:
              memory: 256Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: restart-loss-ledger
              mountPath: /var/lib/restart-loss
            - name: restart-loss-token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      volumes:
        - name: restart-loss-ledger
          emptyDir: {}
        - name: restart-loss-token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
              - configMap:
                  name: kube-root-ca.crt
              - downwardAPI:
                  items:
                    - path: namespace
                      fieldRef:
                        fieldPath: metadata.namespace
