"""The one doorway to the `kubernetes` package, which supplies configuration and credentials."""

import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dist_test import _errors
from dist_test._api import access, objects
from dist_test._values import Object


def from_kubeconfig(
    read: Callable[[], tuple[Object, Object]], proxy: str | None
) -> access.Credentials:
    """`read` gives a cluster and a user, as the package merges files unlike kubectl."""

    def load() -> Any:
        from kubernetes import client, config

        cluster, user = read()
        whole = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "it", "user": user}],
        }
        configuration = client.Configuration()
        config.load_kube_config_from_dict(whole, "it", configuration, persist_config=False)
        # The package only logs a plugin's failure, and goes on as no one.
        if "exec" in user and not (_authorization(configuration) or configuration.cert_file):
            hint = objects.text(user, "exec", "installHint") or "Is it installed, and logged in?"
            command = objects.text(user, "exec", "command")
            raise ValueError(f"the plugin {command} gave none. {hint}")
        return configuration

    return _Configured(load, proxy)


def in_cluster() -> access.Credentials:
    def load() -> Any:
        from kubernetes import client, config

        configuration = client.Configuration()
        config.load_incluster_config(configuration)
        return configuration

    return _Configured(load, None)


def from_api_client(api_client: Any) -> access.Credentials:
    return _Configured(lambda: api_client.configuration, api_client.configuration.proxy)


class _Configured:
    socket_path: Path | None = None
    may_block = True

    def __init__(self, load: Callable[[], Any], proxy: str | None) -> None:
        self.proxy = proxy
        self._load = load
        self._lock = threading.Lock()
        self._tls: dict[tuple[object, ...], ssl.SSLContext] = {}
        self._configuration = self._loaded()
        self.server = str(self._configuration.host)

    def current(self) -> access.Access:
        with self._lock:
            configuration = self._configuration
            try:
                if configuration.refresh_api_key_hook is not None:
                    configuration.refresh_api_key_hook(configuration)
                tls = self._tls_for(configuration)
            except Exception as error:  # Plugins and providers raise what they like.
                raise _errors.ClusterError(f"Cannot use the credentials: {error}") from error
            return access.Access(
                tls=tls,
                authorization=_authorization(configuration),
                tls_server_name=getattr(configuration, "tls_server_name", None),
            )

    def renew(self) -> None:
        with self._lock:
            configuration = self._loaded()
            if configuration.host == self.server:
                self._configuration = configuration
                self._tls.clear()

    def _loaded(self) -> Any:
        try:
            return self._load()
        except Exception as error:
            raise _errors.ClusterError(f"Cannot load the credentials: {error}") from error

    def _tls_for(self, configuration: Any) -> ssl.SSLContext:
        """Keeps one context while its files stay the same, as connections are pooled by it."""
        key = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
        if key not in self._tls:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            authority = getattr(configuration, "ca_cert_data", None)
            if not configuration.verify_ssl:
                tls.check_hostname = False
                tls.verify_mode = ssl.CERT_NONE
            elif configuration.ssl_ca_cert or authority:
                tls.load_verify_locations(configuration.ssl_ca_cert, cadata=authority)
            else:
                tls.load_default_certs()
            if configuration.cert_file:
                tls.load_cert_chain(configuration.cert_file, configuration.key_file)
            self._tls = {key: tls}
        return self._tls[key]


def _authorization(configuration: Any) -> str:
    for key in ("BearerToken", "authorization"):  # The package renamed it in version 36.
        if token := configuration.api_key.get(key):
            return f"{configuration.api_key_prefix.get(key, '')} {token}".strip()
    return ""
