nameReference:
  - kind: Secret
    version: v1
    fieldSpecs:
      - path: spec/template/metadata/annotations/restart-loss\/secret
