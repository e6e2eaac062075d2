"""The verbs that need a Kubeflow cluster."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from labelmend.api.keywords import Address
from labelmend.core.checks import Check
from labelmend.core.errors import InputError

if TYPE_CHECKING:
    from labelmend.cluster.submit import SubmittedRun


def submit(
    pipeline: str,
    params: Sequence[Address] = (),
    *,
    defaults: Address | None = None,
    wait: bool = False,
    cron: str = "",
    host: str = "",
    namespace: str = "kubeflow",
    experiment: str = "labelmend",
    service_account: str = "",
) -> "list[SubmittedRun]":
    """Upload a pipeline to Kubeflow if this version is new, and start a run for each file.

    Args:
        pipeline: `audit`, `mend`, `select` or `predict`.
        params: YAML or JSON files of parameters, one for each run. With none, it only uploads.
        defaults: A file with the cluster's image, GPU pool and storage, which fill the form.
        wait: Whether to follow the runs until they end.
        cron: A schedule, such as `0 3 * * 1`, which makes recurring runs.
        host: The address of the Pipelines API. By default it is reached through the kubeconfig.
        namespace: The namespace in which the runs take place.
        experiment: The experiment that holds the runs.
        service_account: The account of the pods. By default it is that of Kubeflow Pipelines.

    Returns:
        The id and the state of each run. A run that fails raises nothing; see its `state`.

    Raises:
        InputError: A file or an argument cannot be used. Nothing was sent.
        LabelmendError: The Pipelines API cannot be reached, or refuses a request.

    Example:
        >>> [run] = labelmend.submit("audit", ["forklifts.yaml"], wait=True)
        >>> run.state
    """
    from labelmend.cluster.submit import SubmitOptions, submit

    options = SubmitOptions(pipeline, wait, cron, experiment, service_account)
    return submit(options, [Path(file) for file in params], defaults, host, namespace)


def doctor(
    params: Sequence[Address] = (),
    *,
    defaults: Address | None = None,
    namespace: str = "kubeflow",
    kfp_namespace: str = "kubeflow",
    endpoint: str = "",
    device: bool = False,
) -> list[Check]:
    """Check whether the cluster of the current kubeconfig could run these parameter files.

    Args:
        params: YAML or JSON files of parameters, as for `submit`.
        defaults: A file with the cluster's image, GPU pool and storage.
        namespace: The namespace in which runs take place.
        kfp_namespace: The namespace of Kubeflow Pipelines.
        endpoint: How to reach the S3 server from here, if that differs from how pods do.
        device: Whether to check this machine's GPU instead, by running every task on it.

    Returns:
        Every check. One that fails says in `fix` what to do.

    Raises:
        InputError: A file cannot be used, or no cluster is configured.
        LabelmendError: The cluster cannot be reached.

    Example:
        >>> [check.fix for check in labelmend.doctor(["forklifts.yaml"]) if check.fix]
    """
    if device:
        if params or defaults:
            raise InputError("--device checks this machine's GPU, and takes no parameter files")
        from labelmend.api.device_check import check_device

        return check_device()
    from labelmend.cluster.doctor import run_checks

    return run_checks([Path(file) for file in params], defaults, namespace, kfp_namespace, endpoint)
