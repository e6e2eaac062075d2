"""Kubeflow from the outside: the parameters of a run, and the commands that need a cluster."""
