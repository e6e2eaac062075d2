"""Upload a pipeline, start or schedule its runs, and follow them."""

import json
import os
import re
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from kfp.client import Client
from kfp_server_api import ApiException, V2beta1Pipeline
from urllib3.exceptions import HTTPError

from labelmend.cluster.parameter_files import FilePath, read_defaults, read_run_parameters
from labelmend.cluster.parameters import PARAMETERS_BY_VERB, RunParameters
from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.hashing import digest

FINAL_STATES = ("SUCCEEDED", "SKIPPED", "FAILED", "CANCELED")
DEFAULTS_PREFIX = "Defaults: "
"""A version's description is this and its defaults in JSON, which the next version inherits."""
MAX_POLL_SECONDS = 15
MAX_OUTAGE_SECONDS = 600
"""How long the API may be out of reach while runs are followed."""


@dataclass(frozen=True)
class SubmitOptions:
    """What to run, and how. `labelmend.submit` describes the fields."""

    pipeline: str
    wait: bool
    cron: str
    experiment: str
    service_account: str


@dataclass
class SubmittedRun:
    """The run, or the recurring run, that was made from one parameter file."""

    file: Path
    id: str
    state: str
    """KFP's state of a run, or `SCHEDULED` for a recurring run."""


def submit(
    options: SubmitOptions, params: list[Path], defaults: FilePath | None, host: str, namespace: str
) -> list[SubmittedRun]:
    """Check every file, and only then upload and run. `labelmend.submit` describes the rest."""
    verb = options.pipeline
    _check_options(options, has_params=bool(params))
    schedule = _to_kfp_cron(options.cron)
    default_values = read_defaults(defaults) if defaults else None
    by_file = {file: read_run_parameters(file, verb, defaults={}) for file in params}
    outs = Counter(parameters.settings().out.rstrip("/") for parameters in by_file.values())
    if shared := [out for out, count in outs.items() if count > 1]:
        raise InputError(f"several of the files send their results to {shared[0]}")

    with _explain_api_errors(host):
        client = _connect(host, namespace)
        pipeline_id = _find_or_create_pipeline(client, verb)
        version_id = _upload_if_changed(client, pipeline_id, verb, default_values)
        if not by_file:
            return []
        common = {
            "pipeline_id": pipeline_id,
            "version_id": version_id,
            "experiment_id": client.create_experiment(options.experiment).experiment_id,
            "service_account": options.service_account or None,
        }
        runs = [
            _start(client, file, parameters, schedule, common)
            for file, parameters in by_file.items()
        ]
        if options.wait:
            _wait_for(client, runs)
    return runs


def _check_options(options: SubmitOptions, has_params: bool) -> None:
    if options.pipeline not in PARAMETERS_BY_VERB:
        choices = ", ".join(PARAMETERS_BY_VERB)
        raise InputError(f"there is no pipeline {options.pipeline}; choose from {choices}")
    if options.wait and options.cron:
        raise InputError("a recurring run never ends, so --cron cannot go with --wait")
    if (options.wait or options.cron) and not has_params:
        raise InputError("--wait and --cron need --params")


def _to_kfp_cron(cron: str) -> str:
    """Return the schedule with seconds as its first field, as KFP expects.

    Given the five fields of a crontab, KFP would run `0 3 * * *` every hour.
    """
    fields = cron.split()
    if not fields or re.fullmatch(r"@(hourly|daily|weekly|monthly|yearly)", cron):
        return " ".join(fields)
    if len(fields) not in (5, 6) or not re.fullmatch(r"[\w*?,/ -]+", cron):
        raise InputError(f"--cron takes minute, hour, day, month and weekday, not '{cron}'")
    return " ".join(["0", *fields] if len(fields) == 5 else fields)


def _connect(host: str, namespace: str) -> Client:
    with warnings.catch_warnings(category=FutureWarning, action="ignore"):
        return Client(
            host=host or None,
            namespace=namespace,
            existing_token=os.environ.get("KFP_EXISTING_TOKEN"),
        )


@contextmanager
def _explain_api_errors(host: str) -> Iterator[None]:
    api = host or "the Kubeflow Pipelines API"
    try:
        yield
    except ApiException as error:
        message = f"{api} answered {error.status} {str(error.body or error.reason)[:500]}"
        if error.status in (401, 403):
            message += "; set KFP_EXISTING_TOKEN and --namespace"
        raise LabelmendError(message) from None
    except HTTPError as error:
        raise LabelmendError(f"cannot reach {api} (see --host): {error}") from None


def _name_filter(name: str) -> str:
    predicate = {"operation": "EQUALS", "key": "display_name", "stringValue": name}
    return json.dumps({"predicates": [predicate]})


def _find_or_create_pipeline(client: Any, verb: str) -> str:
    """Return the id of the verb's pipeline."""
    name, namespace = f"labelmend-{verb}", client.get_user_namespace() or None
    if existing := client.list_pipelines(filter=_name_filter(name), namespace=namespace).pipelines:
        return str(existing[0].pipeline_id)
    pipeline = V2beta1Pipeline(display_name=name, namespace=namespace)
    return str(client.pipelines.pipeline_service_create_pipeline(pipeline).pipeline_id)


def _upload_if_changed(
    client: Client, pipeline_id: str, verb: str, defaults: dict[str, Any] | None
) -> str:
    """Return the id of a version with this code and these defaults, or else the inherited ones.

    Only the newest version is reused, because that is the one whose form the UI shows.
    """
    listing = client.list_pipeline_versions(pipeline_id, page_size=1, sort_by="created_at desc")
    newest = listing.pipeline_versions[0] if listing.pipeline_versions else None
    if defaults is None:
        defaults = _defaults_of(newest)
    package = _compiled_with_defaults(verb, defaults)
    identity = f"{version('labelmend')}-{digest(package.encode())[:12]}"
    if not (newest and newest.display_name.startswith(identity)):
        with TemporaryDirectory(prefix="labelmend-") as folder:
            file = Path(folder) / f"{verb}.yaml"
            file.write_text(package, encoding="utf-8")
            newest = client.upload_pipeline_version(
                str(file),
                f"{identity}-{datetime.now(UTC):%Y%m%d-%H%M%S}",
                pipeline_id=pipeline_id,
                description=DEFAULTS_PREFIX + json.dumps(defaults),
            )
    print(f"labelmend-{verb}: version {newest.display_name}")
    return str(newest.pipeline_version_id)


def _defaults_of(pipeline_version: Any) -> dict[str, Any]:
    description = (pipeline_version and pipeline_version.description) or ""
    if not description.startswith(DEFAULTS_PREFIX):
        return {}
    return dict(json.loads(description.removeprefix(DEFAULTS_PREFIX)))


def _compiled_with_defaults(verb: str, defaults: dict[str, Any]) -> str:
    compiled = files("labelmend.pipelines") / "compiled" / f"{verb}.yaml"
    pipeline, platform = yaml.safe_load_all(compiled.read_bytes())
    for name, value in defaults.items():
        pipeline["root"]["inputDefinitions"]["parameters"][name]["defaultValue"] = value
    return yaml.safe_dump_all([pipeline, platform])


def _start(
    client: Client, file: Path, parameters: RunParameters, schedule: str, common: dict[str, Any]
) -> SubmittedRun:
    """Start a run or, given a schedule, replace the recurring run of that name and dataset."""
    name = f"{parameters.verb} {file.stem}"
    values = parameters.model_dump(mode="json", exclude_unset=True)
    request = common | {"job_name": name, "params": values}
    if not schedule:
        run = client.run_pipeline(**request)
        return SubmittedRun(file, run.run_id, run.state or "PENDING")

    data = parameters.settings().data
    namesakes = client.list_recurring_runs(
        page_size=100, experiment_id=common["experiment_id"], filter=_name_filter(name)
    )
    created = client.create_recurring_run(
        cron_expression=schedule, description=data, max_concurrency=1, no_catchup=True, **request
    )
    for earlier in namesakes.recurring_runs or ():
        if earlier.description == data:
            client.delete_recurring_run(earlier.recurring_run_id)
    print(f"{file}: scheduled for {schedule} (the first field counts seconds)")
    return SubmittedRun(file, created.recurring_run_id, "SCHEDULED")


def _wait_for(client: Client, runs: list[SubmittedRun]) -> None:
    """Poll until every run has ended. Print each new state, and keep it in the run's `state`."""
    pause, last_answer = 0.25, time.monotonic()
    while unfinished := [run for run in runs if run.state not in FINAL_STATES]:
        pause = min(MAX_POLL_SECONDS, pause * 1.5)
        time.sleep(pause)
        try:
            for run in unfinished:
                state = client.get_run(run.id).state
                if state and state != run.state:
                    run.state = state
                    print(f"{run.file}: {state}", flush=True)
            last_answer = time.monotonic()
        except (ApiException, HTTPError) as error:
            is_refusal = getattr(error, "status", 500) < 500
            if is_refusal or time.monotonic() - last_answer > MAX_OUTAGE_SECONDS:
                raise
