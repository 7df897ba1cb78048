apiVersion: apps/v1
kind: Deployment
metadata:
  name: extractor
spec:
  template:
    spec:
      securityContext:
        fsGroup: 65532
      containers:
        - name: extractor
          env:
            - name: CHECKPOINT_DIR
              value: /checkpoints
          volumeMounts:
            - name: checkpoints
              mountPath: /checkpoints
      volumes:
        - name: checkpoints
          persistentVolumeClaim:
            claimName: extractor-checkpoints
