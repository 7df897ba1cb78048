# Everything that the jobs team runs. Zoë owns it ✅
apiVersion: v1
kind: Namespace
metadata: {name: jobs}
---
# The API.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api   # Not `app`.
  namespace: jobs
spec:
  selector:
    matchLabels: &labels
      app: api
  template:
    metadata:
      labels: *labels
    spec:
      # Migrations come first.
      initContainers:
      # This one takes a minute.
      - name: migrate
        image: 'api:1'

      # The server.
      containers:
      - name: api
        image: "api:1"
        env:
        - {name: DEBUG, value: "no"}
        args:
        - |
          echo start
          # Not a comment.

      volumes:
      - name: scripts
        configMap:
          name: scripts
          defaultMode: 0755
      # End of the pod.
...
--- # Four spaces, as one editor had it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
    name: api
    namespace: jobs
spec:
    serviceName: api
    selector: {matchLabels: {app: store}}
    template:
        metadata: {labels: {app: store}}
        spec:
            serviceAccountName: store
            containers:
                -   name: store
                    image: store:1
            volumes:
                -
                    name: scratch
                    emptyDir: {}
---
---
# As Helm leaves empty values.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  namespace: jobs
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      serviceAccountName: default
      initContainers:
      containers:
        - name: agent
          image: agent:1
      volumes:
        []  # None yet.
---
apiVersion: batch/v1
kind: Job
metadata: {name: backfill, namespace: jobs}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"},], volumes: []}}}
---
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: CronJob
  metadata: {name: nightly, namespace: jobs}
  spec:
    schedule: 0 3 * * *
    jobTemplate:
      spec:
        template:
          spec:
            restartPolicy: OnFailure
            containers:
            - name: job
              image: job:1
            initContainers: null
# A pod to debug with.
- apiVersion: v1
  kind: Pod
  metadata: {name: debug, namespace: jobs}
  spec:
    containers:
    - name: shell
      image: shell:1
    volumes:
    - name: scratch
      emptyDir: {}
