# All folds start at once. Beyond this many GPUs in the namespace, they wait their turn.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: labelmend-gpus
spec:
  hard:
    requests.nvidia.com/gpu: "4"
