"""The mend pipeline: the audit's tasks, and three more before the results are published."""

from typing import Any

from labelmend.cluster.parameters import MendParameters
from labelmend.components import mend as components
from labelmend.pipelines.audit import add_cross_validation, add_final_tasks
from labelmend.pipelines.signatures import pipeline


@pipeline(MendParameters)
def mend(**parameters: Any) -> str:
    """Audit a dataset, write a corrected copy of it, and train a model on that."""
    pods, artifacts = add_cross_validation("mend", parameters)
    manifest = artifacts["manifest"]
    rescored = pods.heavy(components.retrain_folds(**artifacts), "Retrain folds").output
    pseudo_label = components.pseudo_label(manifest=manifest, result=rescored)
    mending = pods.light(pseudo_label, "Pseudo-label").output
    retrain = pods.heavy(components.retrain(manifest=manifest, mending=mending), "Retrain")
    publish = components.publish_mended(mending=mending, **artifacts, **retrain.outputs)
    return add_final_tasks(pods, publish, parameters)
