"""What every pipeline is made of: a form, and tasks that are set up alike."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, get_origin

from kfp import dsl, kubernetes
from kfp.dsl import Artifact, Input

from labelmend.cluster.parameters import KILI_SECRET, LEAST_MEMORY, SECRET_KEYS, Form
from labelmend.components.audit import count_to, push_kili

RETRIES = 2
LONGEST_TASK = "720h"
"""Argo counts this from a task's first try, and would by default stop retrying after an hour."""
SHARED_MEMORY = "2Gi"


def pipeline(form: type[Form]) -> Callable[[Callable[..., str]], Any]:
    """Make a pipeline with the form's parameters, from a function that takes them as keywords."""
    fields = {name: form.model_fields[name] for name in form.in_order()}
    kinds = {name: get_origin(f.annotation) or f.annotation for name, f in fields.items()}
    defaults = {name: field.default for name, field in fields.items() if not field.is_required()}

    def compiled(wire: Callable[..., str]) -> Any:
        helps = (f"    {name}: {field.description}" for name, field in fields.items())
        graph = _signed(wire, kinds, defaults, str)
        graph.__doc__ = "\n".join([str(wire.__doc__), "", "Args:", *helps])
        return dsl.pipeline(graph, name=f"labelmend-{form.verb}")

    return compiled


def _signed(
    wire: Callable[..., Any], kinds: dict[str, Any], defaults: dict[str, Any], result: Any
) -> Any:
    def graph(*values: Any) -> Any:
        return wire(**dict(zip(kinds, values, strict=True)))

    named, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    parameters = [
        inspect.Parameter(name, named, default=defaults.get(name, empty), annotation=kind)
        for name, kind in kinds.items()
    ]
    signature = inspect.Signature(parameters, return_annotation=result)
    graph.__dict__["__signature__"], graph.__name__ = signature, wire.__name__
    return graph


POD_PARAMETERS = {
    **dict.fromkeys(("image", "secret", "memory", "gpus", "gpu_type"), str),
    "node_selector": dict,
    "tolerations": list,
}


@dataclass(frozen=True)
class Pods:
    """The run's parameters that shape its pods."""

    image: str
    secret: str
    memory: str
    gpus: str
    gpu_type: str
    node_selector: dict
    tolerations: list

    @classmethod
    def begin(cls, task: dsl.PipelineTask, name: str, given: dict[str, Any]) -> Self:
        """The first task checks the parameters, so it depends on few, and is not tried again."""
        pods = cls(**{name: given[name] for name in POD_PARAMETERS})
        pods._with_secret(pods.bare(task, name)).set_memory_request(LEAST_MEMORY)
        return replace(pods, gpus=task.outputs["Output"])

    def bare(self, task: dsl.PipelineTask, name: str) -> dsl.PipelineTask:
        # KFP's cache knows addresses, not content. Features have a cache of their own that does.
        task.set_caching_options(False).set_container_image(self.image).set_display_name(name)
        kubernetes.set_security_context(task, run_as_non_root=True)
        return task.set_cpu_request("250m").set_memory_request("256Mi")

    def _with_secret(self, task: dsl.PipelineTask) -> dsl.PipelineTask:
        # Were it not optional, a pod would wait for ever for a Secret of a wrong name.
        return kubernetes.use_secret_as_env(task, self.secret, SECRET_KEYS, optional=True)

    def light(self, task: dsl.PipelineTask, name: str, storage: bool = True) -> dsl.PipelineTask:
        self.bare(task, name).set_memory_request(LEAST_MEMORY).set_memory_limit(self.memory)
        task.set_retry(RETRIES, backoff_duration="10s", backoff_max_duration=LONGEST_TASK)
        return self._with_secret(task) if storage else task

    def heavy(self, task: dsl.PipelineTask, name: str) -> dsl.PipelineTask:
        """For a task that runs a network."""
        self.light(task, name).set_cpu_request("1").set_memory_request(self.memory)
        task.set_accelerator_type(self.gpu_type).set_accelerator_limit(self.gpus)
        kubernetes.add_node_selector_json(task, self.node_selector)
        kubernetes.add_toleration_json(task, self.tolerations)
        return kubernetes.empty_dir_mount(task, "shm", "/dev/shm", "Memory", SHARED_MEMORY)

    def push(self, results: Any, given: dict[str, Any]) -> None:
        """Only this task sees Kili's key. Inside a condition, `memory` would resolve to nothing."""
        own = {name: given[name] for name in ("kili_project", "options", "endpoint")}
        with dsl.If(given["kili_project"] != ""):
            task = self._with_secret(self.bare(push_kili(results=results, **own), "Push to queue"))
            task.set_retry(RETRIES, backoff_duration="10s", backoff_max_duration=LONGEST_TASK)
            kubernetes.use_secret_as_env(task, *KILI_SECRET, optional=True)

    def numbers(self, count: int, of: str, after: dsl.PipelineTask) -> Any:
        return self.light(count_to(count=count), f"Count {of}", storage=False).after(after).output

    def each(self, numbers: Any, body: Any, name: str, **artifacts: Any) -> Any:
        """Run a `loop_body` for each number at once, and collect its results."""
        with dsl.ParallelFor(numbers) as number:
            task = body(number=number, **vars(self), **artifacts)
            task.set_caching_options(False).set_display_name(name)
        return dsl.Collected(task.output)


def loop_body(body: Callable[..., Any]) -> Any:
    """Make a pipeline of `body(pods, number, *artifacts)`, which returns an artifact.

    Directly in a loop, a parameter for GPUs or memory would compile to a reference to nothing.
    """

    def wire(number: int, **given: Any) -> Any:
        return body(Pods(**{name: given.pop(name) for name in POD_PARAMETERS}), number, **given)

    artifacts = dict.fromkeys(list(inspect.signature(body).parameters)[2:], Input[Artifact])
    kinds = {"number": int, **POD_PARAMETERS, **artifacts}
    return dsl.pipeline(_signed(wire, kinds, {}, Artifact), name=body.__name__)
