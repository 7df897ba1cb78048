# Two replicas and no claim. The ledger's URL is the key `url` of your Secret `restart-loss-ledger`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - budget.yaml
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: restart-loss-ledger
  - target: {kind: Deployment, name: restart-loss}
    patch: |
      - {op: replace, path: /spec/replicas, value: 2}
      - op: replace
        path: /spec/strategy
        value: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0}}
      - op: replace
        path: /spec/template/spec/volumes/0
        value: {name: ledger, emptyDir: {}}
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - maxSkew: 1
            topologyKey: kubernetes.io/hostname
            whenUnsatisfiable: ScheduleAnyway
            labelSelector:
              matchLabels: {app.kubernetes.io/name: restart-loss}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: RESTART_LOSS_LEDGER
          valueFrom:
            secretKeyRef: {name: restart-loss-ledger, key: url}
