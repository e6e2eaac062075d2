"""The decorator of every component, and the components that run no step."""

from kfp import dsl

from labelmend.cluster.parameters import DEFAULT_IMAGE

component = dsl.component(base_image=DEFAULT_IMAGE, install_kfp_package=False)


@component
def count_to(count: int) -> list[int]:
    """Return the items of a loop.

    It is a separate task because KFP's local runner cannot loop over one output among several.
    """
    return list(range(count))


@component
def push_kili(results: str, kili_project: str, options: dict, endpoint: str) -> None:
    """Set the priorities of a Kili project's assets from the results."""
    from labelmend.cluster.in_pod import push_to_kili

    push_to_kili(results, kili_project=kili_project, options=options, endpoint=endpoint)


@component
def gate(status: str) -> None:
    """Fail the run unless it has passed its gate.

    It is a separate task because KFP keeps no artifact of a task that fails.
    """
    if status != "passed":
        raise SystemExit(f"labelmend: {status}")
