"""`make image-test`: build the CPU image, and run the compiled audit's own commands in it.

It needs root and buildah. Without BASE it also needs debootstrap, to make a base image without
a registry. Debian's Python is too old, so that image gets a copy of the running one, which must lie
in a folder of its own, as those of pyenv and uv do. BUILD_FLAGS go to `buildah bud`. With IMAGE,
that image is checked and none is built.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from labelmend.storage.stores import open_store
from servers import program
from support import ROOT, table, upload

CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def buildah(*arguments):
    return subprocess.check_output([program("buildah"), *map(str, arguments)], text=True).strip()


def debian_base(folder):
    """Build a base image with the host's pip settings and CAs, and return its id."""
    # Debian's standard library brings the shared libraries that any Python's modules need.
    flags = ["--variant=minbase", "--include=ca-certificates,libpython3-stdlib"]
    subprocess.run([program("debootstrap"), *flags, "bookworm", folder], check=True)
    shutil.copy(CA_BUNDLE, f"{folder}{CA_BUNDLE}")
    container = buildah("from", "scratch")
    buildah("copy", container, folder, "/")
    buildah("copy", container, Path(sys.base_prefix).resolve(), "/opt/python")
    variables = {
        "PATH": "/opt/python/bin:/usr/local/bin:/usr/bin:/bin",
        "PIP_CERT": CA_BUNDLE,
        "SSL_CERT_FILE": CA_BUNDLE,
    }
    passed = ("PIP_INDEX_URL", "HF_HUB_DISABLE_XET", "HF_ENDPOINT")
    variables |= {name: os.environ[name] for name in passed if name in os.environ}
    buildah("config", *(f"--env={name}={value}" for name, value in variables.items()), container)
    return buildah("commit", "--rm", "--quiet", container)


def build(folder):
    base = os.environ.get("BASE") or debian_base(folder)
    flags = [
        "--isolation=chroot",
        "--file=docker/Dockerfile",
        "--target=cpu",
        "--tag=labelmend:test",
    ]
    flags += shlex.split(os.environ.get("BUILD_FLAGS", ""))
    subprocess.run(
        ["buildah", "bud", *flags, f"--build-arg=BASE={base}", "."], cwd=ROOT, check=True
    )
    return "labelmend:test"


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    name = buildah("from", os.environ.get("IMAGE") or build(tmp_path_factory.mktemp("debian")))
    yield name
    buildah("rm", name)


def test_its_user_is_a_number_and_not_root(container):
    assert json.loads(buildah("inspect", container))["OCIv1"]["config"]["User"] == "10001:10001"
    assert buildah("run", "--isolation=chroot", container, "id", "-u") == "10001"


def test_the_compiled_audit_runs_in_it(container, drawn, bucket):
    upload(drawn[0], f"{bucket}/shapes")
    parameters = {"data": f"{bucket}/shapes", "out": f"{bucket}/out", "folds": 3, "shards": 1}
    parameters["endpoint"] = os.environ["AWS_ENDPOINT_URL"]
    with TemporaryDirectory() as root:
        Path(root).chmod(0o777)
        inside = ["buildah", "run", "--isolation=chroot", f"--volume={root}:{root}"]
        inside += [f"--env={name}={os.environ[name]}" for name in CREDENTIALS] + [container, "--"]
        runner = [
            sys.executable,
            ROOT / "benchmarks/run_pipeline.py",
            json.dumps(parameters),
            "audit",
        ]
        subprocess.run([*runner, root, *inside], check=True, umask=0)
        [manifest] = Path(root).rglob("manifest")
        assert manifest.stat().st_uid == 10001
        ranking = Path(root) / "ranking.csv"
        ranking.write_bytes(open_store(parameters["out"]).read(ranking.name))
        assert {row["image"] for row in table(ranking)[:6]} == set(drawn[1])
