"""One thin KFP component for each step. All logic is in `labelmend.steps`.

A component's body is copied into the compiled YAML and runs alone in a pod, so each imports what
it needs itself. KFP reads the annotations at run time, so they must not be postponed.
"""
