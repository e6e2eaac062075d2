"""`k8s/`, on a real API server that enforces the restricted PodSecurity level."""

import os
import subprocess

import pytest
import yaml

import servers
from labelmend.cluster.parameters import ClusterParameters
from labelmend.storage.stores import open_store
from support import ROOT

pytestmark = pytest.mark.slow
OVERLAYS = sorted((ROOT / "k8s/overlays").iterdir())
DRY_RUN = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors")


@pytest.fixture(scope="module", autouse=True)
def restricted(cluster):
    levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    for name in ("kubeflow", "labelmend"):
        namespace = {"kind": "Namespace", "metadata": {"name": name, "labels": levels}}
        cluster.check_output("apply", "-f-", stdin=namespace | {"apiVersion": "v1"})


def kustomized(cluster, overlay):
    manifests = yaml.safe_load_all(
        cluster.check_output("kustomize", ROOT / "k8s/overlays" / overlay)
    )
    return {(item["kind"], item["metadata"]["name"]): item for item in manifests}


@pytest.mark.parametrize("overlay", OVERLAYS, ids=lambda path: path.name)
def test_the_api_server_accepts_each_overlay_and_none_holds_a_secret(cluster, overlay):
    applied = cluster.check_output(*DRY_RUN, "-k", overlay)
    assert "deployment.apps/labelmend-minio" in applied and "secret/" not in applied


def test_the_api_server_accepts_the_job_that_checks_a_gpu(cluster):
    job = ROOT / "k8s/doctor-device.yaml"
    assert "job.batch/" in cluster.check_output(*DRY_RUN, "-n", "kubeflow", "-f", job)


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
        ("replicas", "replica", "unknown"),
    ],
)
def test_it_would_refuse_a_fault(cluster, right, wrong, cause):
    text = cluster.check_output("kustomize", OVERLAYS[0]).replace(right, wrong)
    done = cluster.kubectl(*DRY_RUN, "-f-", stdin=text)
    assert done.returncode != 0 and cause in done.stderr


def test_the_accounts_may_do_their_work_and_no_more(cluster):
    cluster.check_output("apply", "-k", ROOT / "k8s/overlays/multi-user")

    def may(account, verb, resource, group="", name=""):
        attributes = {"namespace": "labelmend", "verb": verb, "resource": resource}
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": f"system:serviceaccount:labelmend:labelmend-{account}",
                "resourceAttributes": attributes | {"group": group, "name": name},
            },
        }
        allowed = cluster.check_output(
            "create", "-f-", "-ojsonpath={.status.allowed}", stdin=review
        )
        return allowed == "true"

    assert may("runner", "get", "secrets", name=ClusterParameters().secret)
    assert may("runner", "create", "workflowtaskresults", "argoproj.io")
    assert may("ci", "create", "runs", "pipelines.kubeflow.org")
    assert not may("runner", "get", "secrets", name="another")
    assert not may("runner", "create", "pods")
    assert not may("ci", "get", "secrets", name=ClusterParameters().secret)


def test_minio_starts_with_the_buckets_that_all_else_names(cluster, tmp_path, monkeypatch):
    objects = kustomized(cluster, "standalone")
    server = servers.S3(f"127.0.0.1:{servers.free_port()}")
    [minio] = objects["Deployment", "labelmend-minio"]["spec"]["template"]["spec"]["containers"]
    env = {item["name"]: item.get("value", "") for item in minio["env"]}
    env |= {"DATA": str(tmp_path / "data"), "ADDRESS": server.address, "HOME": str(tmp_path)}
    env["PATH"] = os.environ["PATH"]
    keyless = subprocess.run(
        minio["command"], env=env, capture_output=True, timeout=20, check=False
    )
    assert keyless.returncode != 0 and b"accesskey is empty" in keyless.stderr

    launcher = objects["ConfigMap", "kfp-launcher"]["data"]
    provider = yaml.safe_load(launcher["providers"])["minio"]["default"]
    assert provider["credentials"]["secretRef"]["secretName"] == ClusterParameters().secret
    assert f"http://{provider['endpoint']}".replace(".kubeflow", "") == ClusterParameters().endpoint
    env |= {"MINIO_ROOT_USER": server.key, "MINIO_ROOT_PASSWORD": server.secret}
    with servers.running(minio["command"], server.client.list_buckets, tmp_path, env):
        server.new_bucket(monkeypatch)
        for address in ("s3://datasets", launcher["defaultPipelineRoot"].replace("minio:", "s3:")):
            open_store(address).write("file", b"content")
            assert open_store(address).sizes() == {"file": 7}
