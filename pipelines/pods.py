"""Give each task's pod its image, resources, Secrets and retries, also within a loop."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from kfp import dsl, kubernetes
from kfp.dsl import Artifact, Input, PipelineTask

from labelmend.cluster.parameters import (
    KILI_SECRET,
    KILI_SECRET_KEY,
    MIN_MEMORY,
    S3_SECRET_VARIABLES,
)
from labelmend.components.base import count_to, push_kili
from labelmend.pipelines.signatures import with_signature
from labelmend.review.kili import KEY_VARIABLE

RETRIES = 2
RETRY_WINDOW = "720h"
"""Argo counts this from a task's first try, and would by default stop retrying after an hour."""
SHARED_MEMORY = "2Gi"


@dataclass(frozen=True)
class Pods:
    """The parameters of a run that shape its pods.

    While a pipeline is compiled, the fields hold KFP's placeholders for those parameters.
    `minimal`, `light` and `heavy` each set up a task, name it for the UI, and return it.
    """

    image: str
    secret: str
    memory: str
    gpus: str
    gpu_type: str
    node_selector: dict
    tolerations: list

    @classmethod
    def from_first_task(cls, task: PipelineTask, name: str, parameters: dict[str, Any]) -> Self:
        """Set up the task that checks the parameters, and return the settings of all later pods.

        That task must start even if other parameters are wrong, so its pod depends only on `image`
        and `secret`. It is not retried. Its output is the number of GPUs as text.
        """
        pods = cls(**{field.name: parameters[field.name] for field in fields(cls)})
        pods._with_s3_secret(pods.minimal(task, name)).set_memory_request(MIN_MEMORY)
        return replace(pods, gpus=task.outputs["Output"])

    def minimal(self, task: PipelineTask, name: str) -> PipelineTask:
        """Set up a task that needs hardly any resources, no Secret and no retry."""
        # KFP's cache goes by addresses, so it would answer changed data with old results.
        task.set_caching_options(False).set_container_image(self.image).set_display_name(name)
        kubernetes.set_security_context(task, run_as_non_root=True)
        return task.set_cpu_request("250m").set_memory_request("256Mi")

    def light(self, task: PipelineTask, name: str, uses_s3: bool = True) -> PipelineTask:
        """Set up a task that runs no network, and so can go on any node."""
        self.minimal(task, name).set_memory_request(MIN_MEMORY).set_memory_limit(self.memory)
        _with_retries(task)
        return self._with_s3_secret(task) if uses_s3 else task

    def heavy(self, task: PipelineTask, name: str) -> PipelineTask:
        """Set up a task that runs a network, on the selected nodes and with the GPUs."""
        self.light(task, name).set_cpu_request("1").set_memory_request(self.memory)
        task.set_accelerator_type(self.gpu_type).set_accelerator_limit(self.gpus)
        kubernetes.add_node_selector_json(task, self.node_selector)
        kubernetes.add_toleration_json(task, self.tolerations)
        return kubernetes.empty_dir_mount(task, "shm", "/dev/shm", "Memory", SHARED_MEMORY)

    def _with_s3_secret(self, task: PipelineTask) -> PipelineTask:
        # If the Secret were required, a wrong name would leave the pod waiting for ever.
        return kubernetes.use_secret_as_env(task, self.secret, S3_SECRET_VARIABLES, optional=True)

    def add_kili_push(self, results: Any, parameters: dict[str, Any]) -> None:
        """Add the task that runs if `kili_project` is set. No other task sees Kili's key."""
        arguments = {name: parameters[name] for name in ("kili_project", "options", "endpoint")}
        with dsl.If(parameters["kili_project"] != ""):
            # It cannot be `light`, because within a condition `memory` would resolve to nothing.
            task = self.minimal(push_kili(results=results, **arguments), "Push to queue")
            _with_retries(self._with_s3_secret(task))
            variables = {KILI_SECRET_KEY: KEY_VARIABLE}
            kubernetes.use_secret_as_env(task, KILI_SECRET, variables, optional=True)

    def add_range(self, count: int, name: str, after: PipelineTask) -> Any:
        """Add a task that lists the numbers below `count`, and return that list for a loop."""
        return self.light(count_to(count=count), name, uses_s3=False).after(after).output

    def parallel_for(self, numbers: Any, body: Any, name: str, **artifacts: Any) -> Any:
        """Run a `loop_body` for all the numbers at once, and return the list of its artifacts."""
        with dsl.ParallelFor(numbers) as number:
            task = body(number=number, **vars(self), **artifacts)
            task.set_caching_options(False).set_display_name(name)
        return dsl.Collected(task.output)


def _with_retries(task: PipelineTask) -> PipelineTask:
    return task.set_retry(RETRIES, backoff_duration="10s", backoff_max_duration=RETRY_WINDOW)


def loop_body(body: Callable[..., Any]) -> Any:
    """Make a nested pipeline of `body(pods, number, *artifacts)`, which returns an artifact.

    A loop's tasks need this because, directly in a loop, a parameter for GPUs or memory would
    compile to a reference to nothing.
    """
    pod_types = {field.name: field.type for field in fields(Pods)}
    artifact_types = dict.fromkeys(list(inspect.signature(body).parameters)[2:], Input[Artifact])

    def add_tasks(number: int, **arguments: Any) -> Any:
        pods = Pods(**{name: arguments.pop(name) for name in pod_types})
        return body(pods, number, **arguments)

    types = {"number": int, **pod_types, **artifact_types}
    return dsl.pipeline(with_signature(add_tasks, types, {}, Artifact), name=body.__name__)
