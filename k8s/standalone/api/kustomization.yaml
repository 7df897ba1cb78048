# Opens the API, the page and OTLP to the cluster. The token is the key `token` of your Secret `restart-loss-api`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: restart-loss}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/ports/-
        value: {name: loss-api, containerPort: 10098}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: RESTART_LOSS_API_ADDRESS, value: ":10098"}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: RESTART_LOSS_API_TOKEN
          valueFrom:
            secretKeyRef: {name: restart-loss-api, key: token}
  - target: {kind: Service, name: restart-loss}
    patch: |
      - op: add
        path: /spec/ports/-
        value: {name: loss-api, port: 10098, targetPort: loss-api}
  - target: {kind: NetworkPolicy, name: restart-loss}
    patch: |
      - op: add
        path: /spec/ingress/-
        value: {ports: [{port: 10098}]}
