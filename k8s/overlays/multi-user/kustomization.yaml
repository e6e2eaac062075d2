# Kubeflow with profiles. KFP's artifacts stay in its own store, since the shared UI cannot read a
# profile's Secret. Datasets, features and results go to MinIO.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: labelmend # the name of your profile
resources:
  - ../../base
  - ci.yaml
