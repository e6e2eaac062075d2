"""`labelmend doctor` on a real API server, with a real MinIO."""

import subprocess
import uuid
from types import SimpleNamespace

import pytest
import yaml

import labelmend
from labelmend.storage.bucket import RETRIES
from labelmend.storage.stores import open_store
from servers import free_port
from support import ROOT, run, write

pytestmark = pytest.mark.slow
POOL = ROOT / "k8s/overlays/gpu-pool/defaults.yaml"
TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}


@pytest.fixture
def installation(cluster, minio_server, bucket, tmp_path, monkeypatch):
    """Set up a sound cluster as in the GPU pool's example. Return ways to change and check it."""
    namespace = uuid.uuid4().hex
    open_store(f"{bucket}/set").write("a.jpg", b"")
    monkeypatch.setenv("KUBECONFIG", str(cluster.config))
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

    def put(kind, name, labels=None, **fields):
        metadata = {"name": name, "namespace": namespace, "labels": labels}
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": metadata} | fields
        cluster.check_output("apply", "--validate=false", "-f-", stdin=manifest)

    def failures(*, local_endpoint="", **parameters):
        values = {"data": f"{bucket}/set", "endpoint": minio_server.endpoint} | parameters
        file = write(tmp_path, {"set.json": values}) / "set.json"
        namespaces = {"namespace": namespace, "kfp_namespace": namespace}
        checks = labelmend.doctor([file], defaults=POOL, endpoint=local_endpoint, **namespaces)
        assert minio_server.secret not in repr(checks)
        return {check.name: f"{check.found} -> {check.fix}" for check in checks if check.fix}

    put("Namespace", namespace)
    put("ConfigMap", "pipeline-install-config", data={"appVersion": "2.18.0"})
    keys = {"accesskey": minio_server.key, "secretkey": minio_server.secret}
    put("Secret", "labelmend-s3", stringData=keys)
    put("Node", "plain", spec={"taints": []}, status={"allocatable": {"memory": "64Gi"}})
    status = {"allocatable": {"memory": "30000000Ki", "nvidia.com/gpu": "2"}}
    put("Node", "gpu", {"pool": "gpu"}, spec={"taints": [TAINT]}, status=status)
    return SimpleNamespace(put=put, failures=failures, namespace=namespace, keys=keys)


def test_a_sound_cluster_passes_and_the_bucket_is_left_as_it_was(
    installation, bucket, minio_server
):
    assert installation.failures() == {}
    assert len(list(minio_server.client.list_objects(bucket[5:], recursive=True))) == 1


def test_each_wrong_parameter_is_reported_with_its_fix(
    installation, bucket, minio_server, monkeypatch
):
    monkeypatch.setattr("labelmend.storage.bucket.RETRIES", RETRIES.new(total=0))
    closed = f"http://127.0.0.1:{free_port()}"
    for parameters, check, expected in [
        ({"secret": "other"}, "secret", "create secret generic other"),
        ({"kili_project": "p"}, "Kili's key", "create secret generic labelmend-kili"),
        ({"data": "s3://absent/set"}, "bucket", "create the bucket"),
        ({"data": f"{bucket}/typo"}, "bucket", "is empty -> upload"),
        ({"endpoint": closed}, "bucket", "port-forward"),
        ({"node_selector": {"pool": "tpu"}}, "nodes for heavy tasks", "--show-labels"),
        ({"gpus": 4}, "nodes for heavy tasks", "offers 4 of nvidia.com/gpu -> install"),
        ({"tolerations": []}, "nodes for heavy tasks", 'add {"key": "nvidia.com/gpu"'),
        ({"memory": "32Gi"}, "nodes for heavy tasks", "lower memory"),
    ]:
        assert expected in installation.failures(**parameters)[check]
    assert installation.failures(endpoint=closed, local_endpoint=minio_server.endpoint) == {}


def test_each_fault_of_the_cluster_is_reported_with_its_fix(installation):
    installation.put("ConfigMap", "pipeline-install-config", data={"appVersion": "2.5.0"})
    installation.put("Node", "plain", spec={"taints": [TAINT]})
    installation.put(
        "Secret", "labelmend-s3", stringData=installation.keys | {"secretkey": "not-the-secret"}
    )
    failed = installation.failures()
    assert failed["Kubeflow Pipelines"] == "version 2.5.0 -> upgrade to 2.17 or later"
    assert "keep an untainted pool" in failed["nodes for light tasks"]
    assert "SignatureDoesNotMatch" in failed["bucket"]
    installation.put(
        "Secret", "labelmend-s3", stringData=installation.keys | {"accesskey": "tester\n"}
    )
    assert "a line end around its accesskey" in installation.failures()["secret"]


def test_the_fix_for_an_endpoint_that_the_ui_refuses_works_as_printed(installation, cluster):
    launcher = yaml.safe_load((ROOT / "k8s/overlays/standalone/launcher.yaml").read_text())
    installation.put("ConfigMap", "kfp-launcher", data=launcher["data"])
    patch, restart = installation.failures()["artifacts"].partition(" -> ")[2].split(" && ")
    cache = f" --cache-dir {cluster.config.parent / 'cache'}"
    subprocess.run(["sh", "-c", patch + cache], check=True)
    assert installation.failures() == {} and "ml-pipeline-ui" in restart


def test_the_command_says_what_it_was_not_allowed_to_check(installation, cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.config.with_name("nobody")))
    done = run("doctor", "--namespace", installation.namespace)
    assert (done.returncode, done.stderr) == (1, "labelmend: 6 of 6 checks failed\n")
    assert 'FAIL secret: not checked: secrets "labelmend-s3" is forbidden' in done.stdout
    monkeypatch.setenv("KUBECONFIG", str(cluster.config.with_name("absent")))
    assert run("doctor").returncode == 2
