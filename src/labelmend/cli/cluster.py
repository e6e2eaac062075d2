"""`labelmend submit` and `labelmend doctor`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from labelmend.api import cluster as api
from labelmend.core.errors import LabelmendError

Params = Annotated[
    list[Path] | None,
    Option(metavar="FILE...", help="Parameter files, in YAML or JSON: one for each run."),
]
MoreParams = Annotated[list[Path] | None, Argument(hidden=True, metavar="")]
"""An option takes one value, so the files after the first arrive as arguments."""
Defaults = Annotated[
    Path | None, Option(metavar="FILE", help="The cluster's own image, GPU pool and storage.")
]
Namespace = Annotated[str, Option(envvar="KFP_NAMESPACE", help="Where runs take place.")]


def submit(
    pipeline: Annotated[str, Argument(help="audit, mend, select or predict.")],
    more: MoreParams = None,
    params: Params = None,
    defaults: Defaults = None,
    wait: Annotated[bool, Option("--wait", help="Follow the runs; fail if one does.")] = False,
    cron: Annotated[str, Option(help="Run on this schedule instead, as in '0 3 * * 1'.")] = "",
    host: Annotated[
        str,
        Option(envvar="KFP_ENDPOINT", help="The Pipelines API. Default: through the kubeconfig."),
    ] = "",
    namespace: Namespace = "kubeflow",
    experiment: Annotated[str, Option(help="The experiment that holds the runs.")] = "labelmend",
    service_account: Annotated[str, Option(help="Default: that of Kubeflow Pipelines.")] = "",
) -> None:
    """Upload a pipeline to Kubeflow if this version is new, and start a run for each file."""
    runs = api.submit(
        pipeline,
        [*(params or ()), *(more or ())],
        defaults=defaults,
        wait=wait,
        cron=cron,
        host=host,
        namespace=namespace,
        experiment=experiment,
        service_account=service_account,
    )
    if failed := [f"{run.file} ({run.state})" for run in runs if wait and run.state != "SUCCEEDED"]:
        raise LabelmendError(f"{len(failed)} of {len(runs)} runs failed: {', '.join(failed)}")


def doctor(
    more: MoreParams = None,
    params: Params = None,
    defaults: Defaults = None,
    namespace: Namespace = "kubeflow",
    kfp_namespace: Annotated[str, Option(help="Where Kubeflow Pipelines is.")] = "kubeflow",
    endpoint: Annotated[
        str, Option(help="How to reach the S3 server from here, if not as pods do.")
    ] = "",
    device: Annotated[
        bool, Option("--device", help="Check this machine's GPU instead, on drawn data.")
    ] = False,
) -> None:
    """Check that the cluster of your kubeconfig is ready, and say how to fix what is not."""
    checks = api.doctor(
        [*(params or ()), *(more or ())],
        defaults=defaults,
        namespace=namespace,
        kfp_namespace=kfp_namespace,
        endpoint=endpoint,
        device=device,
    )
    for check in checks:
        print(f"{'FAIL' if check.fix else 'ok':<5}{check.name}: {check.found}")
        if check.fix:
            print(f"     Fix: {check.fix}")
    if failed := sum(bool(check.fix) for check in checks):
        raise LabelmendError(f"{failed} of {len(checks)} checks failed")
