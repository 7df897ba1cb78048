apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: extractor-checkpoints
spec:
  # Enough for replicas on one node. Across nodes, use ReadWriteMany or a database.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
