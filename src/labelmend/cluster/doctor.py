"""Look at a cluster as a run would find it. Nothing is changed, but for one probe in a bucket."""

import base64
import os
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from kubernetes import client, config
from kubernetes.utils import parse_quantity
from urllib3.exceptions import HTTPError

from labelmend.cluster.parameters import (
    KILI_SECRET,
    SECRET_KEYS,
    DatasetForm,
    Form,
    Site,
    Toleration,
    form_for,
    in_bytes,
    read_defaults,
    read_form,
    read_parameters,
)
from labelmend.core.errors import InputError, LabelmendError
from labelmend.storage.bucket import Bucket

OLDEST_KFP = (2, 17)
UI_CHECKS_ENDPOINTS = (2, 18)
BUCKET = "s3://datasets"
"""The one that `k8s/base` makes. It is checked when no parameter file names another."""
WAIT = {"_request_timeout": 15}


@dataclass(frozen=True)
class Check:
    name: str
    found: str
    fix: str = ""
    """Empty when all is well."""


Outcome = tuple[str, str]


def examine(
    params: list[Path],
    defaults: str | os.PathLike[str] | None,
    namespace: str,
    kfp_namespace: str,
    endpoint: str,
) -> list[Check]:
    stated = read_defaults(defaults) if defaults else {}
    sites: list[Site] = [
        read_form(form_for(read_parameters(file)), file, stated) for file in params
    ]
    cluster = _Cluster(_connect(), namespace, kfp_namespace, endpoint)
    probes: list[tuple[str, Callable[[], Outcome]]] = [
        ("Kubeflow Pipelines", cluster.version),
        ("artifacts", cluster.artifacts),
        ("nodes for light tasks", cluster.plain_nodes),
    ]
    for site in sites or [Site.checked(**stated)]:
        probes += [
            ("secret", partial(cluster.secret, site)),
            ("bucket", partial(cluster.bucket, site)),
            ("nodes for heavy tasks", partial(cluster.pool, site)),
        ]
        if isinstance(site, DatasetForm) and site.kili_project:
            probes.append(("Kili's key", cluster.kili_key))
    return list(dict.fromkeys(_check(name, probe) for name, probe in probes))


def _connect() -> Any:
    settings = client.Configuration()
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ:
            config.load_incluster_config(settings)
        else:
            config.load_kube_config(os.environ.get("KUBECONFIG"), client_configuration=settings)
    except config.ConfigException as error:
        raise InputError(f"no cluster is configured; set KUBECONFIG ({error})") from error
    settings.retries = 1
    return client.CoreV1Api(client.ApiClient(settings))


def _check(name: str, probe: Callable[[], Outcome]) -> Check:
    try:
        return Check(name, *probe())
    except client.ApiException as error:
        refusal = yaml.safe_load(error.body)["message"] if error.status == 403 else error.reason
        return Check(name, f"not checked: {refusal}", "run this as a user who may read that")
    except HTTPError as error:
        raise LabelmendError(f"cannot reach the cluster of your kubeconfig: {error}") from error


def _data(read: Callable[..., Any], name: str, namespace: str) -> dict[str, str] | None:
    try:
        return dict(read(name, namespace, **WAIT).data or {})
    except client.ApiException as error:
        if error.status != 404:
            raise
        return None


@dataclass(frozen=True)
class _Cluster:
    api: Any
    namespace: str
    kfp_namespace: str
    endpoint: str

    def _installed(self) -> tuple[dict[str, str], tuple[int, ...]]:
        read = self.api.read_namespaced_config_map
        stated = _data(read, "pipeline-install-config", self.kfp_namespace) or {}
        return stated, tuple(map(int, re.findall(r"\d+", stated.get("appVersion", ""))[:2]))

    def version(self) -> Outcome:
        stated, release = self._installed()
        wanted = "{}.{} or later".format(*OLDEST_KFP)
        if not release:
            found = f"{self.kfp_namespace} has no pipeline-install-config that states a version"
            return found, f"install {wanted}, or name its namespace with --kfp-namespace"
        return f"version {stated['appVersion']}", f"upgrade to {wanted}" * (release < OLDEST_KFP)

    def artifacts(self) -> Outcome:
        """Pods can store their artifacts at an endpoint from which the UI refuses to show them."""
        launcher = _data(self.api.read_namespaced_config_map, "kfp-launcher", self.namespace) or {}
        root = launcher.get("defaultPipelineRoot") or "minio://mlpipeline"
        try:
            store = yaml.safe_load(launcher.get("providers", ""))[urlsplit(root).scheme]["default"]
            scheme = "http" if store.get("disableSSL") else "https"
            origin = f"{scheme}://{store['endpoint'].rpartition('://')[2]}"
        except (LookupError, TypeError):
            return f"kept in {root}", ""
        except yaml.YAMLError:
            return "the providers of kfp-launcher are no YAML", "apply k8s/overlays again"
        stated, release = self._installed()
        allowed = re.findall(r"[^\s,]+", stated.get("ALLOWED_ARTIFACT_ENDPOINTS", ""))
        bundled = "://seaweedfs." in origin
        if release < UI_CHECKS_ENDPOINTS or origin in allowed or bundled:
            return f"kept in {root} at {origin}", ""
        listed, kubectl = ",".join([*allowed, origin]), f"kubectl -n {self.kfp_namespace}"
        patch = f"""'{{"data": {{"ALLOWED_ARTIFACT_ENDPOINTS": "{listed}"}}}}'"""
        return f"the UI may not read from {origin}, so it would show no report", (
            f"{kubectl} patch configmap pipeline-install-config -p {patch}"
            f" && {kubectl} rollout restart deployment ml-pipeline-ui"
        )

    def _variables(self, site: Site) -> dict[str, str] | None:
        data = _data(self.api.read_namespaced_secret, site.secret, self.namespace)
        return data and {
            variable: base64.b64decode(data[key] or "").decode(errors="replace")
            for key, variable in SECRET_KEYS.items()
            if key in data
        }

    def secret(self, site: Site) -> Outcome:
        variables, name = self._variables(site), f"{self.namespace}/{site.secret}"
        create = (
            f"kubectl -n {self.namespace} create secret generic {site.secret}"
            " --from-literal=accesskey=KEY --from-literal=secretkey=SECRET"
        )
        if variables is None:
            return f"there is no Secret {name}", create
        for key in ("accesskey", "secretkey"):
            value = variables.get(SECRET_KEYS[key], "")
            if not value or value != value.strip():
                fault = f"a space or a line end around its {key}" if value else f"no {key}"
                return f"{name} has {fault}", f"delete it, then: {create}"
        return f"{name} has both keys", ""

    def kili_key(self) -> Outcome:
        name, (key,) = KILI_SECRET
        if (_data(self.api.read_namespaced_secret, name, self.namespace) or {}).get(key):
            return f"{self.namespace}/{name} has it", ""
        return f"there is no Secret {self.namespace}/{name} with an {key}", (
            f"kubectl -n {self.namespace} create secret generic {name} --from-literal={key}=KEY"
        )

    def bucket(self, site: Site) -> Outcome:
        if self.secret(site)[1]:
            return "not checked, for want of credentials", "fix the Secret first"
        endpoint = self.endpoint or site.endpoint
        store = partial(Bucket, endpoint=endpoint, variables=self._variables(site) or {})
        settings = site.settings() if isinstance(site, Form) else None
        try:
            if settings and not store(settings.data).sizes():
                return f"{settings.data} is empty", "upload the dataset, or correct its address"
            out, probe = store(settings.out if settings else BUCKET), f".{uuid.uuid4().hex}"
            out.write(probe, b"")
            out.remove(probe)
        except LabelmendError as error:
            return str(error), self._bucket_fix(str(error), endpoint)
        read = f"{settings.data} can be read, and " if settings else ""
        return f"{read}s3://{out.bucket} can be written at {endpoint}", ""

    def _bucket_fix(self, cause: str, endpoint: str) -> str:
        if "no bucket" in cause:
            return "create the bucket, or correct the address"
        if "cannot reach" not in cause:
            return "put keys that may read and write there, and any private ca.crt, in the Secret"
        service, port = str(urlsplit(endpoint).hostname).split(".")[0], urlsplit(endpoint).port
        return (
            f"correct the endpoint; or, if only pods can reach it, run `kubectl -n {self.namespace}"
            f" port-forward service/{service} 9000:{port or 80}`"
            " and add --endpoint http://127.0.0.1:9000"
        )

    def _nodes(self) -> list[Any]:
        return [node for node in self.api.list_node(**WAIT).items if not node.spec.unschedulable]

    def plain_nodes(self) -> Outcome:
        if free := sum(not _barred(node, []) for node in self._nodes()):
            return f"{free} with no taint", ""
        return "none is free of taints", "keep an untainted pool: KFP's driver pods tolerate none"

    def pool(self, site: Site) -> Outcome:
        wanted, gpu = site.node_selector.items(), site.gpu_type
        nodes = [node for node in self._nodes() if wanted <= (node.metadata.labels or {}).items()]
        if not nodes:
            return f"no node has the labels {site.node_selector}", (
                "take node_selector from `kubectl get nodes --show-labels`;"
                " a pool that has scaled to zero shows no node, and may be fine"
            )
        if not (nodes := [node for node in nodes if _offers(node, gpu) >= site.gpus]):
            return f"no selected node offers {site.gpus} of {gpu}", (
                "install the GPU device plugin, or change gpus, gpu_type or node_selector"
            )
        if all(taints := [_barred(node, site.tolerations) for node in nodes]):
            toleration = f'{{"key": "{taints[0]}", "operator": "Exists"}}'
            return f"the taint {taints[0]} is not tolerated", f"add {toleration} to tolerations"
        nodes = [node for node, taint in zip(nodes, taints, strict=True) if not taint]
        if roomy := sum(_offers(node, "memory") >= in_bytes(site.memory) for node in nodes):
            return f"{roomy} with room for {site.memory} and {site.gpus} of {gpu}", ""
        return f"no selected node has {site.memory} of memory", "lower memory, or use larger nodes"


def _offers(node: Any, resource: str) -> float:
    return float(parse_quantity((node.status.allocatable or {}).get(resource, 0)))


def _barred(node: Any, tolerations: list[Toleration]) -> str:
    """The key of a taint that keeps such a pod off the node."""
    for taint in node.spec.taints or ():
        tolerated = (t.tolerates(taint.key, taint.value or "", taint.effect) for t in tolerations)
        if taint.effect != "PreferNoSchedule" and not any(tolerated):
            return str(taint.key)
    return ""
