# An account for `kfp run submit` and `labelmend submit`. It can read no Secret itself.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: labelmend-ci
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: labelmend-ci
rules:
  - apiGroups: [pipelines.kubeflow.org]
    resources: [experiments, pipelines, runs]
    verbs: [create, get, list]
  - apiGroups: [pipelines.kubeflow.org]
    resources: [jobs] # recurring runs
    verbs: [create, delete, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: labelmend-ci
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: labelmend-ci
subjects:
  - kind: ServiceAccount
    name: labelmend-ci
