# From now on, every pipeline in this namespace keeps its artifacts in this MinIO.
# To leave them where they are, take this file out of kustomization.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kfp-launcher
data:
  defaultPipelineRoot: minio://artifacts/v2/artifacts
  providers: |
    minio:
      default:
        endpoint: labelmend-minio.kubeflow:9000
        region: us-east-1
        disableSSL: true
        credentials:
          fromEnv: false
          secretRef:
            secretName: labelmend-s3
            accessKeyKey: accesskey
            secretKeyKey: secretkey
