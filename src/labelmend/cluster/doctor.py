"""Check a cluster as a run would find it. The only write is an empty file that is removed again."""

import base64
import os
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import yaml
from kubernetes import client, config
from kubernetes.utils import parse_quantity
from urllib3.exceptions import HTTPError

from labelmend.cluster.parameter_files import (
    FilePath,
    guess_verb,
    read_defaults,
    read_run_parameters,
)
from labelmend.cluster.parameters import (
    KILI_SECRET,
    KILI_SECRET_KEY,
    REQUIRED_S3_KEYS,
    S3_SECRET_VARIABLES,
    ClusterParameters,
    DatasetParameters,
    RunParameters,
    Toleration,
    memory_in_bytes,
)
from labelmend.core.checks import Check
from labelmend.core.errors import InputError, LabelmendError
from labelmend.storage.bucket import Bucket

OLDEST_KFP = (2, 17)
KFP_WITH_ENDPOINT_LIST = (2, 18)
"""From this release on, the UI shows artifacts only from the endpoints that it is allowed."""
DEFAULT_BUCKET = "s3://datasets"
"""The bucket that `k8s/base` makes. It is checked when no parameter file names another."""
TIMEOUT_SECONDS = 15


class _Diagnosis(NamedTuple):
    observation: str
    fix: str = ""


def run_checks(
    params: list[Path], defaults: FilePath | None, namespace: str, kfp_namespace: str, endpoint: str
) -> list[Check]:
    """Return each distinct check once. `labelmend.doctor` describes the arguments."""
    default_values = read_defaults(defaults) if defaults else {}
    runs: list[ClusterParameters] = [
        read_run_parameters(file, guess_verb(file), default_values) for file in params
    ]
    cluster = _Cluster(_connect(), namespace, kfp_namespace, endpoint)
    probes: list[tuple[str, Callable[[], _Diagnosis]]] = [
        ("Kubeflow Pipelines", cluster.check_version),
        ("artifacts", cluster.check_artifacts),
        ("nodes for light tasks", cluster.check_light_nodes),
    ]
    for parameters in runs or [ClusterParameters.parse(**default_values)]:
        probes += [
            ("secret", partial(cluster.check_secret, parameters)),
            ("bucket", partial(cluster.check_bucket, parameters)),
            ("nodes for heavy tasks", partial(cluster.check_heavy_nodes, parameters)),
        ]
        if isinstance(parameters, DatasetParameters) and parameters.kili_project:
            probes.append(("Kili's key", cluster.check_kili_key))
    return list(dict.fromkeys(_run_probe(name, probe) for name, probe in probes))


def _connect() -> Any:
    configuration = client.Configuration()
    kubeconfig = os.environ.get("KUBECONFIG")
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ and kubeconfig is None:
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(kubeconfig, client_configuration=configuration)
    except config.ConfigException as error:
        raise InputError(f"no cluster is configured; set KUBECONFIG ({error})") from error
    configuration.retries = 1
    return client.CoreV1Api(client.ApiClient(configuration))


def _run_probe(name: str, probe: Callable[[], _Diagnosis]) -> Check:
    try:
        return Check(name, *probe())
    except client.ApiException as error:
        refusal = yaml.safe_load(error.body)["message"] if error.status == 403 else error.reason
        return Check(name, f"not checked: {refusal}", "run this as a user who may read that")
    except HTTPError as error:
        raise LabelmendError(f"cannot reach the cluster of your kubeconfig: {error}") from error


def _read_data(read: Callable[..., Any], name: str, namespace: str) -> dict[str, str] | None:
    """Return the data of a ConfigMap or a Secret, or None if there is no such object."""
    try:
        return dict(read(name, namespace, _request_timeout=TIMEOUT_SECONDS).data or {})
    except client.ApiException as error:
        if error.status != 404:
            raise
        return None


@dataclass(frozen=True)
class _Cluster:
    """The checks. `endpoint` is the S3 server's address from here, if pods use another."""

    api: Any
    namespace: str
    kfp_namespace: str
    endpoint: str

    def _config_map(self, name: str, namespace: str) -> dict[str, str]:
        return _read_data(self.api.read_namespaced_config_map, name, namespace) or {}

    def _secret(self, name: str) -> dict[str, str] | None:
        return _read_data(self.api.read_namespaced_secret, name, self.namespace)

    def _installation(self) -> tuple[dict[str, str], tuple[int, ...]]:
        """Return KFP's install config, and its major and minor version if it states them."""
        install_config = self._config_map("pipeline-install-config", self.kfp_namespace)
        numbers = re.findall(r"\d+", install_config.get("appVersion", ""))
        return install_config, tuple(map(int, numbers[:2]))

    def check_version(self) -> _Diagnosis:
        install_config, release = self._installation()
        required = "{}.{} or later".format(*OLDEST_KFP)
        if not release:
            return _Diagnosis(
                f"{self.kfp_namespace} has no pipeline-install-config that states a version",
                f"install {required}, or name its namespace with --kfp-namespace",
            )
        fix = f"upgrade to {required}" if release < OLDEST_KFP else ""
        return _Diagnosis(f"version {install_config['appVersion']}", fix)

    def check_artifacts(self) -> _Diagnosis:
        """Check that the UI may read from the endpoint at which pods store their artifacts."""
        launcher = self._config_map("kfp-launcher", self.namespace)
        root = launcher.get("defaultPipelineRoot") or "minio://mlpipeline"
        try:
            store = yaml.safe_load(launcher.get("providers", ""))[urlsplit(root).scheme]["default"]
            scheme = "http" if store.get("disableSSL") else "https"
            origin = f"{scheme}://{store['endpoint'].rpartition('://')[2]}"
        except LookupError, TypeError:  # no endpoint is named, so KFP's default is in use
            return _Diagnosis(f"kept in {root}")
        except yaml.YAMLError:
            return _Diagnosis(
                "the providers of kfp-launcher are not valid YAML", "apply k8s/overlays again"
            )
        install_config, release = self._installation()
        allowed = re.findall(r"[^\s,]+", install_config.get("ALLOWED_ARTIFACT_ENDPOINTS", ""))
        is_bundled_store = "://seaweedfs." in origin
        if release < KFP_WITH_ENDPOINT_LIST or origin in allowed or is_bundled_store:
            return _Diagnosis(f"kept in {root} at {origin}")
        endpoints, kubectl = ",".join([*allowed, origin]), f"kubectl -n {self.kfp_namespace}"
        patch = f"""'{{"data": {{"ALLOWED_ARTIFACT_ENDPOINTS": "{endpoints}"}}}}'"""
        return _Diagnosis(
            f"the UI may not read from {origin}, so it would show no report",
            f"{kubectl} patch configmap pipeline-install-config -p {patch}"
            f" && {kubectl} rollout restart deployment ml-pipeline-ui",
        )

    def _s3_variables(self, secret: str) -> dict[str, str] | None:
        """Return the environment that pods get from the S3 Secret, or None if it is absent."""
        data = self._secret(secret)
        if data is None:
            return None
        return {
            variable: base64.b64decode(data[key] or "").decode(errors="replace")
            for key, variable in S3_SECRET_VARIABLES.items()
            if key in data
        }

    def check_secret(self, parameters: ClusterParameters) -> _Diagnosis:
        name = f"{self.namespace}/{parameters.secret}"
        create = (
            f"kubectl -n {self.namespace} create secret generic {parameters.secret}"
            " --from-literal=accesskey=KEY --from-literal=secretkey=SECRET"
        )
        variables = self._s3_variables(parameters.secret)
        if variables is None:
            return _Diagnosis(f"there is no Secret {name}", create)
        for key in REQUIRED_S3_KEYS:
            value = variables.get(S3_SECRET_VARIABLES[key], "")
            if not value or value != value.strip():
                fault = f"a space or a line end around its {key}" if value else f"no {key}"
                return _Diagnosis(f"{name} has {fault}", f"delete it, then: {create}")
        return _Diagnosis(f"{name} has both keys")

    def check_kili_key(self) -> _Diagnosis:
        name = f"{self.namespace}/{KILI_SECRET}"
        if (self._secret(KILI_SECRET) or {}).get(KILI_SECRET_KEY):
            return _Diagnosis(f"{name} has it")
        return _Diagnosis(
            f"there is no Secret {name} with an {KILI_SECRET_KEY}",
            f"kubectl -n {self.namespace} create secret generic {KILI_SECRET}"
            f" --from-literal={KILI_SECRET_KEY}=KEY",
        )

    def check_bucket(self, parameters: ClusterParameters) -> _Diagnosis:
        """Check that the Secret's keys can list the dataset, and write where results go."""
        if self.check_secret(parameters).fix:
            return _Diagnosis("not checked, as there are no credentials", "fix the Secret first")
        endpoint = self.endpoint or parameters.endpoint
        variables = self._s3_variables(parameters.secret) or {}
        open_bucket = partial(Bucket, endpoint=endpoint, variables=variables)
        settings = parameters.settings() if isinstance(parameters, RunParameters) else None
        try:
            if settings and not open_bucket(settings.data).sizes():
                return _Diagnosis(
                    f"{settings.data} is empty", "upload the dataset, or correct its address"
                )
            out = open_bucket(settings.out if settings else DEFAULT_BUCKET)
            probe_file = f".{uuid.uuid4().hex}"
            out.write(probe_file, b"")
            out.remove(probe_file)
        except LabelmendError as error:
            return _Diagnosis(str(error), self._bucket_fix(str(error), endpoint))
        readable = f"{settings.data} can be read, and " if settings else ""
        return _Diagnosis(f"{readable}s3://{out.bucket} can be written at {endpoint}")

    def _bucket_fix(self, cause: str, endpoint: str) -> str:
        if "no bucket" in cause:
            return "create the bucket, or correct the address"
        if "cannot reach" not in cause:
            return "put keys that may read and write there, and any private ca.crt, in the Secret"
        url = urlsplit(endpoint)
        service = str(url.hostname).split(".")[0]
        return (
            f"correct the endpoint; or, if only pods can reach it, run `kubectl -n {self.namespace}"
            f" port-forward service/{service} 9000:{url.port or 80}`"
            " and add --endpoint http://127.0.0.1:9000"
        )

    def _schedulable_nodes(self) -> list[Any]:
        nodes = self.api.list_node(_request_timeout=TIMEOUT_SECONDS).items
        return [node for node in nodes if not node.spec.unschedulable]

    def check_light_nodes(self) -> _Diagnosis:
        if untainted := sum(not _blocking_taint(node, []) for node in self._schedulable_nodes()):
            return _Diagnosis(f"{untainted} with no taint")
        return _Diagnosis(
            "every node has a taint", "keep an untainted pool: KFP's driver pods tolerate no taint"
        )

    def check_heavy_nodes(self, parameters: ClusterParameters) -> _Diagnosis:
        """Narrow the nodes down by one requirement after another, to name the one that fails."""
        selector, gpus, gpu_type = parameters.node_selector, parameters.gpus, parameters.gpu_type
        nodes = [
            node
            for node in self._schedulable_nodes()
            if selector.items() <= (node.metadata.labels or {}).items()
        ]
        if not nodes:
            return _Diagnosis(
                f"no node has the labels {selector}",
                "take node_selector from `kubectl get nodes --show-labels`;"
                " a pool that has scaled to zero shows no node, and may be fine",
            )
        nodes = [node for node in nodes if _allocatable(node, gpu_type) >= gpus]
        if not nodes:
            return _Diagnosis(
                f"no selected node offers {gpus} of {gpu_type}",
                "install the GPU device plugin, or change gpus, gpu_type or node_selector",
            )
        taints = [_blocking_taint(node, parameters.tolerations) for node in nodes]
        nodes = [node for node, taint in zip(nodes, taints, strict=True) if not taint]
        if not nodes:
            return _Diagnosis(
                f"the taint {taints[0]} is not tolerated",
                f'add {{"key": "{taints[0]}", "operator": "Exists"}} to tolerations',
            )
        memory = parameters.memory
        nodes = [node for node in nodes if _allocatable(node, "memory") >= memory_in_bytes(memory)]
        if not nodes:
            return _Diagnosis(
                f"no selected node has {memory} of memory", "lower memory, or use larger nodes"
            )
        return _Diagnosis(f"{len(nodes)} with room for {memory} and {gpus} of {gpu_type}")


def _allocatable(node: Any, resource: str) -> float:
    return float(parse_quantity((node.status.allocatable or {}).get(resource, 0)))


def _blocking_taint(node: Any, tolerations: list[Toleration]) -> str:
    """Return the key of a taint that keeps a pod with these tolerations off the node, or ""."""
    for taint in node.spec.taints or ():
        is_tolerated = any(
            toleration.tolerates(taint.key, taint.value or "", taint.effect)
            for toleration in tolerations
        )
        if taint.effect != "PreferNoSchedule" and not is_tolerated:
            return str(taint.key)
    return ""
