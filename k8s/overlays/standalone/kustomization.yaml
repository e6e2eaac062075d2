# Kubeflow Pipelines installed on its own: runs share its namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../../base
  - launcher.yaml
