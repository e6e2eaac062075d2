"""Real servers on loopback. `make test` installs those of servers.txt."""

import json
import shutil
import socket
import ssl
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme
import urllib3
from minio import Minio

from support import require


def program(name):
    """Return the path of a program. If it is absent, the test skips, or fails in CI."""
    path = shutil.which(name)
    require(path, f"no {name} program; `make test` installs it where there is a conda tool")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, ready, folder, env=None):
    """Run a server for the length of the block, which starts once `ready()` raises nothing."""
    log = folder / f"{Path(command[0]).name}.log"
    with log.open("w") as file:
        variables = {"HOME": str(folder)} | (env or {})
        server = subprocess.Popen(
            list(map(str, command)), env=variables, cwd=folder, stdout=file, stderr=file
        )
    try:
        deadline = time.monotonic() + 90
        while not succeeds(ready):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
            time.sleep(0.2)
        yield
    finally:
        server.kill()
        server.wait()


def succeeds(attempt):
    try:
        attempt()
    except Exception:
        return False
    return True


def certificate(folder):
    """Write a server's key and certificate, and return the private CA that signed them."""
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_pem.write_to_path(folder / "private.key")
    issued.cert_chain_pems[0].write_to_path(folder / "public.crt")
    return authority.cert_pem.bytes().decode()


@dataclass
class S3:
    """The address and credentials of an S3 server. `authority` is its CA, if it uses TLS."""

    address: str
    authority: str = ""
    key: str = "tester"
    secret: str = uuid.uuid4().hex

    @property
    def endpoint(self):
        return f"{'https' if self.authority else 'http'}://{self.address}"

    @property
    def client(self):
        tls = ssl.create_default_context(cadata=self.authority) if self.authority else None
        pool = urllib3.PoolManager(retries=False, ssl_context=tls)
        return Minio(self.address, self.key, self.secret, secure=bool(tls), http_client=pool)

    def new_bucket(self, patch):
        """Make a bucket, set the environment to reach it, and return its address."""
        patch.setenv("AWS_ENDPOINT_URL", self.endpoint)
        patch.setenv("AWS_ACCESS_KEY_ID", self.key)
        patch.setenv("AWS_SECRET_ACCESS_KEY", self.secret)
        self.client.make_bucket(name := uuid.uuid4().hex)
        return f"s3://{name}"


@contextmanager
def minio(folder, tls=False, address=None):
    """Run a MinIO server that keeps its data in the folder, and yield its `S3`."""
    server = S3(address or f"127.0.0.1:{free_port()}", certificate(folder) if tls else "")
    command = [program("minio"), "server", folder / "data", "--address", server.address]
    command += ["--console-address", f"127.0.0.1:{free_port()}", "--certs-dir", folder]
    env = {"MINIO_ROOT_USER": server.key, "MINIO_ROOT_PASSWORD": server.secret}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with running(command, server.client.list_buckets, folder, env):
        yield server


@contextmanager
def seaweedfs(folder):
    """Run a SeaweedFS server with its S3 gateway, and yield its `S3`."""
    ports = {
        f"{service}.{kind}": free_port()
        for service in ("master", "volume", "filer", "s3")
        for kind in ("port", "port.grpc")
    }
    server = S3(f"127.0.0.1:{ports['s3.port']}")
    keys = [{"accessKey": server.key, "secretKey": server.secret}]
    identity = {"name": "tester", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [program("weed"), "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
    command += ["-master.telemetry=false", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=100", "-master.raftHashicorp"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with running(command, server.client.list_buckets, folder):
        yield server


@dataclass
class Kubernetes:
    """An API server, reached as its administrator through the kubeconfig `config`."""

    config: Path

    def kubectl(self, *arguments, stdin=None):
        """Run kubectl and return the finished process. A dict as `stdin` is sent as JSON."""
        command = [program("kubectl"), "--kubeconfig", self.config, *arguments]
        command += ["--cache-dir", self.config.parent / "cache"]
        text = stdin if isinstance(stdin, str | None) else json.dumps(stdin)
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    def check_output(self, *arguments, stdin=None):
        """Run kubectl, require it to succeed, and return what it printed."""
        done = self.kubectl(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout


@contextmanager
def kubernetes(folder):
    """Run an API server with RBAC, but no node or controller. Its user `nobody` has no rights."""
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, tokens = free_port(), {user: uuid.uuid4().hex for user in ("admin", "nobody")}
    (folder / "ca.crt").write_text(certificate(folder))
    (folder / "tokens").write_text(
        "{admin},admin,1,system:masters\n{nobody},nobody,2".format(**tokens)
    )
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca.crt"}
    for user, token in tokens.items():
        config = {
            "current-context": user,
            "contexts": [{"name": user, "context": {"cluster": "local", "user": user}}],
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}}],
        }
        (folder / user).write_text(json.dumps(config))
    cluster = Kubernetes(folder / "admin")
    etcd = f"""--data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls={peer}"""
    api = f"""--etcd-servers={store} --secure-port={port} --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --authorization-mode=RBAC
        --tls-cert-file=public.crt --tls-private-key-file=private.key --token-auth-file=tokens
        --service-account-key-file=private.key --service-account-signing-key-file=private.key
        --service-account-issuer=local --service-cluster-ip-range=10.0.0.0/24
        --disable-admission-plugins=ServiceAccount,TaintNodesByCondition"""
    with ExitStack() as stack:
        for name, flags, ready in (
            ("etcd", etcd, lambda: urllib3.request("GET", f"{store}/health")),
            ("kube-apiserver", api, lambda: cluster.check_output("get", "--raw=/readyz")),
        ):
            stack.enter_context(running([program(name), *flags.split()], ready, folder))
        yield cluster
