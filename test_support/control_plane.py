"""The real etcd, kube-apiserver and controller manager, as plain processes on loopback.

`python -m test_support.control_plane FILE` serves one, with its kubeconfig in FILE, until a signal.
"""

import argparse
import base64
import contextlib
import datetime
import http.client
import ipaddress
import json
import secrets
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from test_support import programs, raw_client

_ADMIN = "admin"
_START_SECONDS = 180
# Leads the daemons' process group. Its input closes however we end, by SIGKILL too.
_WATCHDOG = 'read -r _; rm -rf "$0"; kill -s KILL 0'


class RealControlPlane:
    """A cluster without nodes. Use it as a context manager.

    `controllers=False` leaves out the controller manager: no garbage collection, no `default`
    ServiceAccount. `users` can log in, through `kubeconfig_of`, and may do only what RBAC grants.
    """

    def __init__(self, *, controllers: bool = True, users: Sequence[str] = ()) -> None:
        self._controllers = controllers
        self._tokens = {user: secrets.token_hex(16) for user in (_ADMIN, *users)}
        self._daemons: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="k8s-")))
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, self._folder], stdin=subprocess.PIPE, process_group=0
            )
            stack.enter_context(self._watchdog)
            stack.callback(self._stop_daemons)
            self._port, self._etcd_port, peer_port = _free_ports(3)
            self._write_credentials()
            self._start_etcd(peer_port)
            self.start_api_server()
            if self._controllers:
                self._start_controller_manager()
            self._clean_up = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._clean_up.close()

    @property
    def kubeconfig(self) -> Path:
        """The kubeconfig of a user who may do anything."""
        return self.kubeconfig_of(_ADMIN)

    @property
    def process_ids(self) -> list[int]:
        return [daemon.pid for daemon in self._daemons.values()]

    def kubeconfig_of(self, user: str) -> Path:
        return self._folder / f"{user}.kubeconfig"

    def await_right(self, user: str, path: str) -> None:
        """Returns once a user may get a path. The authorizer learns of a binding a moment late."""
        client = raw_client.RawClient(self.kubeconfig_of(user))
        client.poll(lambda answer: answer.code != http.HTTPStatus.FORBIDDEN, "GET", path)

    def stop_api_server(self) -> None:
        """Kills the API server, as a crash would. The stored objects stay."""
        self._stop("kube-apiserver")

    def start_api_server(self) -> None:
        """Starts the API server, always on the same port, and returns once it is ready."""
        self._start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # It would refuse a loopback address.
            f"--secure-port={self._port}",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            "--service-account-key-file=server.key",
            "--service-account-signing-key-file=server.key",
            "--service-cluster-ip-range=10.96.0.0/16",
        )
        self._wait_for("/readyz")
        self._wait_for("/api/v1/namespaces/default")

    def _start_etcd(self, peer_port: int) -> None:
        clients, peers = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{peer_port}"
        self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )

    def _start_controller_manager(self) -> None:
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            # It sweeps every 20 s, so whether it had failed a pod would be a matter of luck.
            "--controllers=*,-pod-garbage-collector-controller",
            "--root-ca-file=server.crt",
            "--service-account-private-key-file=server.key",
            "--flex-volume-plugin-dir=plugins",  # The default is a system folder, which it makes.
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        )
        self._wait_for("/api/v1/namespaces/default/serviceaccounts/default")

    def _write_credentials(self) -> None:
        key, certificate = _self_signed_certificate()
        (self._folder / "server.key").write_bytes(key)
        (self._folder / "server.crt").write_bytes(certificate)
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority-data": base64.b64encode(certificate).decode(),
        }
        rows = []
        for user, token in self._tokens.items():
            rows.append(
                f"{token},{user},{user},{'system:masters' if user == _ADMIN else 'users'}\n"
            )
            config = {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "real", "cluster": cluster}],
                "users": [{"name": user, "user": {"token": token}}],
                "contexts": [{"name": "real", "context": {"cluster": "real", "user": user}}],
                "current-context": "real",
            }
            self.kubeconfig_of(user).write_text(json.dumps(config))
        (self._folder / "tokens.csv").write_text("".join(rows))

    def _start(self, name: str, *args: str) -> None:
        with (self._folder / f"{name}.log").open("ab") as log:
            self._daemons[name] = subprocess.Popen(
                [programs.path(name), *args],
                cwd=self._folder,
                env={},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self._watchdog.pid,
            )

    def _stop(self, name: str) -> None:
        daemon = self._daemons.pop(name)
        daemon.kill()
        daemon.wait()

    def _stop_daemons(self) -> None:
        for name in reversed(list(self._daemons)):
            self._stop(name)

    def _wait_for(self, path: str) -> None:
        client = raw_client.RawClient(self.kubeconfig)
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            for name, daemon in self._daemons.items():
                if daemon.poll() is not None:
                    raise RuntimeError(
                        f"{name} exited with {daemon.returncode}:\n{self._log(name)}"
                    )
            with contextlib.suppress(OSError, http.client.HTTPException):
                if client.request("GET", path).code == http.HTTPStatus.OK:
                    return
            time.sleep(0.1)
        raise TimeoutError(f"No answer for {path}:\n{self._log('kube-apiserver')}")

    def _log(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text(errors="replace")[-4000:]


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def _self_signed_certificate() -> tuple[bytes, bytes]:
    """Returns a key and a certificate for 127.0.0.1, both as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "kube-apiserver")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + 7 * day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_format = serialization.PrivateFormat.TraditionalOpenSSL
    return (
        key.private_bytes(pem, key_format, serialization.NoEncryption()),
        certificate.public_bytes(pem),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kubeconfig", type=Path, help="a new file, removed again at the end")
    target = parser.parse_args().kubeconfig
    if target.exists():
        parser.error(f"{target} exists: name a new file")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), RealControlPlane() as control_plane:
        target.touch(0o600, exist_ok=False)
        try:
            target.write_bytes(control_plane.kubeconfig.read_bytes())
            print(f"Serving. Try: kubectl --kubeconfig {target} get namespaces", flush=True)
            signal.pause()
        finally:
            target.unlink()


if __name__ == "__main__":
    main()
