# Runs `labelmend doctor --device` on a node of the GPU pool. Adapt the image, the selector and the
# tolerations to those of your file for --defaults.
apiVersion: batch/v1
kind: Job
metadata:
  name: labelmend-doctor
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        sidecar.istio.io/inject: "false" # a sidecar would keep the job from ending
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      nodeSelector: {pool: gpu}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: doctor
          image: registry.example.com/labelmend:0.1.0-cuda
          command: [labelmend, doctor, --device]
          resources:
            requests: {cpu: "4", memory: 8Gi, ephemeral-storage: 4Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
