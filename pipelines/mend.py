"""The mend pipeline: the audit's graph, and three tasks more."""

from typing import Any

from labelmend.cluster.parameters import MendForm
from labelmend.components import mend as components
from labelmend.pipelines.audit import gated, judge
from labelmend.pipelines.wiring import pipeline


@pipeline(MendForm)
def mend(**given: Any) -> str:
    """Audit a dataset, write a corrected copy of it, and train a model on that."""
    pods, judged = judge("mend", given)
    manifest = judged["manifest"]
    second = pods.heavy(components.retrain_folds(**judged), "Retrain folds").output
    proposed = components.pseudo_label(manifest=manifest, verdict=second)
    mending = pods.light(proposed, "Pseudo-label").output
    retrained = pods.heavy(components.retrain(manifest=manifest, mending=mending), "Retrain")
    return gated(
        pods, components.publish_mended(mending=mending, **judged, **retrained.outputs), given
    )
