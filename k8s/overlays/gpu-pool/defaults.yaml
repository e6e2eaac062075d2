# For `labelmend submit --defaults` and `labelmend doctor --defaults`, with nodes set up by:
#   kubectl label node NODE pool=gpu
#   kubectl taint node NODE nvidia.com/gpu=present:NoSchedule
image: registry.example.com/labelmend:0.1.0-cuda
gpus: 1
node_selector: {pool: gpu}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
memory: 16Gi
