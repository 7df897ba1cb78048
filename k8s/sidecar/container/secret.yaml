# Sidecars hand their evidence on through this. With no `data`, applying it again leaves their records alone.
apiVersion: v1
kind: Secret
metadata:
  name: restart-loss-handover
type: Opaque
