# Apply an overlay. The Secret labelmend-s3 is yours to create: see docs/guides/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - minio.yaml
  - network-policy.yaml
  - runner.yaml
