"""The parameters of a Kubeflow run, what its pods do with them, and `submit` and `doctor`."""
