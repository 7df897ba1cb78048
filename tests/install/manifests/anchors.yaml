apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: &labels {app: shop}}
      template: &template
        metadata: {labels: *labels}
        spec: &pod
          containers: &containers
            - name: app
              image: shop:1
              args: [serve, "8000", 'a, b: c']
              env:
                - name: NOTE
                  value: |
                    two
                    lines 🎉
          volumes: &volumes
            - name: data
              secret: {secretName: data, defaultMode: 0400, optional: yes}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: whole-template}
    spec:
      selector: {matchLabels: *labels}
      template: *template
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: merged}
    spec:
      selector: {matchLabels: *labels}
      template:
        metadata: {labels: *labels}
        spec:
          <<: *pod
          priorityClassName: low
  - apiVersion: v1
    kind: Pod
    metadata: {name: lists}
    spec:
      containers: *containers
      volumes: *volumes
