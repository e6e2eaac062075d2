"""One thin KFP component for each step.

A component's body is copied into the compiled YAML and runs alone in a pod, so each imports what
it needs itself. Postponed annotations would break them.
"""
