# The standalone overlay, for a cluster with a pool of GPU nodes. defaults.yaml sends tasks there.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../standalone
  - quota.yaml
