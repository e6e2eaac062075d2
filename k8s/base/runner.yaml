# An account for runs that may do only what Argo's executor and KFP's driver and launcher do.
# labelmend's own tasks never call the Kubernetes API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: labelmend-runner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: labelmend-runner
rules:
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [labelmend-s3, mlpipeline-minio-artifact]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: labelmend-runner
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: labelmend-runner
subjects:
  - kind: ServiceAccount
    name: labelmend-runner
