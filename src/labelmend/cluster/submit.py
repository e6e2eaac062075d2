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

from labelmend.cluster.parameters import FORMS, Form, read_defaults, read_form
from labelmend.core.errors import InputError, LabelmendError
from labelmend.core.hashing import digest

ENDED = ("SUCCEEDED", "SKIPPED", "FAILED", "CANCELED")
DEFAULTS = "Defaults: "
"""Starts a version's description, from which the next version takes them over."""
LONGEST_PAUSE = 15
OUTAGE = 600
"""Seconds for which the API may be out of reach while runs are followed."""


@dataclass(frozen=True)
class Order:
    pipeline: str
    wait: bool
    cron: str
    experiment: str
    service_account: str


@dataclass
class Submitted:
    file: Path
    id: str
    """Of the run, or of the recurring run."""
    state: str


def submit(
    order: Order,
    params: list[Path],
    defaults: str | os.PathLike[str] | None,
    host: str,
    namespace: str,
) -> list[Submitted]:
    """Every file is checked before anything is sent."""
    if order.pipeline not in FORMS:
        raise InputError(f"there is no pipeline {order.pipeline}; choose from {', '.join(FORMS)}")
    if order.wait and order.cron:
        raise InputError("a recurring run never ends, so --cron cannot go with --wait")
    if (order.wait or order.cron) and not params:
        raise InputError("--wait and --cron need --params")
    schedule = _schedule(order.cron)
    site = read_defaults(defaults) if defaults else None
    forms = {file: read_form(FORMS[order.pipeline], file, {}) for file in params}
    outs = Counter(form.settings().out.rstrip("/") for form in forms.values())
    if shared := [out for out, count in outs.items() if count > 1]:
        raise InputError(f"several of the files send their results to {shared[0]}")

    with _explained(host):
        client = _connect(host, namespace)
        what = _upload(client, order.pipeline, site)
        if not forms:
            return []
        what["experiment_id"] = client.create_experiment(order.experiment).experiment_id
        what["service_account"] = order.service_account or None
        runs = [
            _start(client, f"{order.pipeline} {file.stem}", file, form, schedule, what)
            for file, form in forms.items()
        ]
        if order.wait:
            _follow(client, runs)
    return runs


def _schedule(cron: str) -> str:
    """KFP's first field is the second, so it would run `0 3 * * *` every hour."""
    fields = cron.split()
    if not fields or re.fullmatch(r"@(hourly|daily|weekly|monthly|yearly)", cron):
        return " ".join(fields)
    if len(fields) not in (5, 6) or not re.fullmatch(r"[\w*?,/ -]+", cron):
        raise InputError(f"--cron takes minute, hour, day, month and weekday, not '{cron}'")
    return " ".join(["0", *fields][-6:])


def _connect(host: str, namespace: str) -> Client:
    with warnings.catch_warnings(category=FutureWarning, action="ignore"):
        return Client(
            host=host or None,
            namespace=namespace,
            existing_token=os.environ.get("KFP_EXISTING_TOKEN"),
        )


@contextmanager
def _explained(host: str) -> Iterator[None]:
    api = host or "the Kubeflow Pipelines API"
    try:
        yield
    except ApiException as error:
        hint = "; set KFP_EXISTING_TOKEN and --namespace" * (error.status in (401, 403))
        cause = f"{error.status} {str(error.body or error.reason)[:500]}"
        raise LabelmendError(f"{api} answered {cause}{hint}") from None
    except HTTPError as error:
        raise LabelmendError(f"cannot reach {api} (see --host): {error}") from None


def _upload(client: Client, verb: str, site: dict[str, Any] | None) -> dict[str, Any]:
    """The form that colleagues see is the newest version's, so that is the one compared with."""
    name, namespace = f"labelmend-{verb}", client.get_user_namespace() or None
    apis: Any = client
    listed = client.list_pipelines(filter=_named(name), namespace=namespace).pipelines
    created = V2beta1Pipeline(display_name=name, namespace=namespace)
    pipeline = (listed or [apis.pipelines.pipeline_service_create_pipeline(created)])[0].pipeline_id
    versions = client.list_pipeline_versions(pipeline, page_size=1, sort_by="created_at desc")
    newest = (versions.pipeline_versions or [None])[0]
    if site is None:
        described = (newest and newest.description) or ""
        site = json.loads(described[len(DEFAULTS) :]) if described.startswith(DEFAULTS) else {}

    package = _with_defaults(verb, site)
    identity = f"{version('labelmend')}-{digest(package.encode())[:12]}"
    if not (newest and newest.display_name.startswith(identity)):
        with TemporaryDirectory(prefix="labelmend-") as folder:
            (file := Path(folder) / f"{verb}.yaml").write_text(package, encoding="utf-8")
            newest = client.upload_pipeline_version(
                str(file),
                f"{identity}-{datetime.now(UTC):%Y%m%d-%H%M%S}",
                pipeline_id=pipeline,
                description=DEFAULTS + json.dumps(site),
            )
    print(f"{name}: version {newest.display_name}")
    return {"pipeline_id": pipeline, "version_id": newest.pipeline_version_id}


def _with_defaults(verb: str, site: dict[str, Any]) -> str:
    compiled = files("labelmend.pipelines") / "compiled" / f"{verb}.yaml"
    pipeline, platform = yaml.safe_load_all(compiled.read_bytes())
    for name, value in site.items():
        pipeline["root"]["inputDefinitions"]["parameters"][name]["defaultValue"] = value
    return yaml.safe_dump_all([pipeline, platform])


def _named(name: str) -> str:
    equal = {"operation": "EQUALS", "key": "display_name", "stringValue": name}
    return json.dumps({"predicates": [equal]})


def _start(
    client: Client, name: str, file: Path, form: Form, schedule: str, what: dict[str, Any]
) -> Submitted:
    what = what | {"job_name": name, "params": form.model_dump(mode="json", exclude_unset=True)}
    if not schedule:
        run = client.run_pipeline(**what)
        return Submitted(file, run.run_id, run.state or "PENDING")
    data = form.settings().data
    earlier = client.list_recurring_runs(
        page_size=100, experiment_id=what["experiment_id"], filter=_named(name)
    )
    made = client.create_recurring_run(
        cron_expression=schedule, description=data, max_concurrency=1, no_catchup=True, **what
    )
    for replaced in earlier.recurring_runs or ():
        if replaced.description == data:
            client.delete_recurring_run(replaced.recurring_run_id)
    print(f"{file}: scheduled for {schedule} (the first field is the second)")
    return Submitted(file, made.recurring_run_id, "SCHEDULED")


def _follow(client: Client, runs: list[Submitted]) -> None:
    pause, answered = 0.25, time.monotonic()
    while waiting := [run for run in runs if run.state not in ENDED]:
        time.sleep(pause := min(LONGEST_PAUSE, pause * 1.5))
        try:
            for run in waiting:
                if (state := client.get_run(run.id).state or run.state) != run.state:
                    run.state = state
                    print(f"{run.file}: {state}", flush=True)
            answered = time.monotonic()
        except (ApiException, HTTPError) as error:
            if getattr(error, "status", 500) < 500 or time.monotonic() - answered > OUTAGE:
                raise
