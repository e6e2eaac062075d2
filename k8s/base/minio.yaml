apiVersion: v1
kind: Service
metadata:
  name: labelmend-minio
spec:
  selector:
    app.kubernetes.io/name: labelmend-minio
  ports:
    - name: http
      port: 9000
      targetPort: s3
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: labelmend-minio
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: labelmend-minio
spec:
  replicas: 1
  strategy:
    type: Recreate # two servers must never share the volume
  selector:
    matchLabels:
      app.kubernetes.io/name: labelmend-minio
  template:
    metadata:
      labels:
        app.kubernetes.io/name: labelmend-minio
        sidecar.istio.io/inject: "false" # the pods of a run have no sidecar either
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: minio
          image: quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z
          command:
            - sh
            - -ec
            # Given empty keys, MinIO would start with its well-known ones. Folders are buckets.
            - |
              : "${MINIO_ROOT_USER:?accesskey is empty}" "${MINIO_ROOT_PASSWORD:?secretkey is empty}"
              mkdir -p "$DATA/datasets" "$DATA/artifacts"
              exec minio server "$DATA" --address "$ADDRESS"
          env:
            - name: MINIO_ROOT_USER
              valueFrom:
                secretKeyRef: {name: labelmend-s3, key: accesskey}
            - name: MINIO_ROOT_PASSWORD
              valueFrom:
                secretKeyRef: {name: labelmend-s3, key: secretkey}
            - {name: DATA, value: /data/buckets}
            - {name: ADDRESS, value: ":9000"}
            - {name: HOME, value: /tmp}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_UPDATE, value: "off"}
          ports:
            - {name: s3, containerPort: 9000}
          readinessProbe:
            httpGet: {path: /minio/health/ready, port: s3}
          livenessProbe:
            httpGet: {path: /minio/health/live, port: s3}
            initialDelaySeconds: 60
            timeoutSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: labelmend-minio}
        - name: tmp
          emptyDir: {}
