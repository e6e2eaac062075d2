# MinIO answers the pods of pipeline runs and the UI that shows their artifacts, and calls nobody.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: labelmend-minio
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: labelmend-minio
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: workflows.argoproj.io/workflow, operator: Exists}
        - podSelector:
            matchExpressions:
              - {key: app, operator: In, values: [ml-pipeline-ui, ml-pipeline-ui-artifact]}
      ports:
        - {protocol: TCP, port: 9000}
