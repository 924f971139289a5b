"""The `oidc` auth provider of a kubeconfig. Run as a module, it is an exec plugin for one user.

Many issuers accept a refresh token only once. So the new one is saved where kubectl looks for it,
and none is spent unless that can be done.
"""

import asyncio
import base64
import concurrent.futures
import contextlib
import fcntl
import json
import os
import ssl
import sys
import time
import urllib.parse
from pathlib import Path
from typing import Any, BinaryIO

import aiohttp
import yaml

from dist_test import _errors
from dist_test._api import access, exec_plugin, kubeconfig_files, objects, proxies
from dist_test._values import Object

# client-go renews this many seconds early.
_EXPIRY_MARGIN = 10
_REQUEST_TIMEOUT = 30
_FILE_VARIABLE = "DIST_TEST_OIDC_KUBECONFIG"


def id_token(user: kubeconfig_files.Entry) -> tuple[str, float]:
    """Returns a valid ID token and when to ask for the next."""
    token = objects.text(user.fields, "auth-provider", "config", "id-token")
    if _expiry(token) <= time.time():
        assert user.file is not None
        # In a thread, so that Ctrl-C cannot come between spending a token and saving the next.
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            token = pool.submit(_refresh, user.file, user.name).result()
    return token, _expiry(token)


def as_exec_plugin(user: kubeconfig_files.Entry) -> Object:
    """Returns an `exec` through which other clients get the user's tokens without spending any."""
    return {
        "apiVersion": exec_plugin.API_VERSIONS[0],
        "command": sys.executable,
        "args": ["-P", "-m", __name__, user.name],
        "env": [
            {"name": "PYTHONPATH", "value": os.pathsep.join(filter(None, sys.path))},
            {"name": _FILE_VARIABLE, "value": str(user.file)},
        ],
        "interactiveMode": "Never",
    }


def _expiry(token: str) -> float:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return float(claims["exp"]) - _EXPIRY_MARGIN
    except (ValueError, LookupError, TypeError):
        return 0


def _user(file: Path, name: str) -> kubeconfig_files.Entry:
    return kubeconfig_files.merge([file])[1]["user"].get(
        name, kubeconfig_files.Entry(name, {}, file)
    )


def _refresh(file: Path, name: str) -> str:
    try:
        with _locked(file):
            # Another process may have refreshed it while this one waited for the lock.
            config = objects.mapping(_user(file, name).fields, "auth-provider", "config")
            if _expiry(token := objects.text(config, "id-token")) > time.time():
                return token
            for key in ("refresh-token", "idp-issuer-url", "client-id"):
                if not objects.text(config, key):
                    raise ValueError(f"it has no {key}")
            _edited(file.read_bytes(), name, {"id-token": "", "refresh-token": ""})  # A dry run.
            answer = asyncio.run(_redeem(config))
            tokens = {
                "id-token": objects.text(answer, "id_token"),
                "refresh-token": objects.text(answer, "refresh_token") or config["refresh-token"],
            }
            _overwrite(file, _edited(file.read_bytes(), name, tokens))
            if not tokens["id-token"]:
                raise ValueError("the issuer's answer has no id_token")
            return str(tokens["id-token"])
    except (OSError, ValueError, aiohttp.ClientError) as error:
        raise _errors.ClusterError(
            f"Cannot refresh the OIDC token of the user {name!r} in {file}: "
            f"{str(error) or 'no answer'}. Log in again."
        ) from None


def _locked(file: Path) -> BinaryIO:
    """Opens the file for writing, which proves that the new tokens can be saved, and locks it."""
    if not (file.is_file() and os.access(file, os.W_OK)):
        raise ValueError("the file is not writable, so the new refresh token would be lost")
    opened = file.open("r+b")
    with contextlib.suppress(OSError):  # Some network file systems have no locks.
        fcntl.flock(opened, fcntl.LOCK_EX)
    return opened


async def _redeem(config: Object) -> Object:
    authority = base64.b64decode(objects.text(config, "idp-certificate-authority-data"))
    if not authority and (path := objects.text(config, "idp-certificate-authority")):
        authority = Path(path).read_bytes()
    tls = access.tls_context(authority)
    discovery = f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
    code, answer = await _ask(discovery, tls, [])
    if not (endpoint := objects.text(answer, "token_endpoint")):
        raise ValueError(f"{discovery} answers {code}, with no token_endpoint")
    client = {"client_id": config["client-id"], "client_secret": config.get("client-secret")}
    login = proxies.basic(*(urllib.parse.quote_plus(str(part or "")) for part in client.values()))
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    # Issuers differ in where they want the client's name. Go tries these two, in this order.
    code, answer = await _ask(endpoint, tls, [("Authorization", login)], form)
    if answer.get("error") != "invalid_grant" and (code != 200 or answer.get("error")):
        code, answer = await _ask(endpoint, tls, [], form | {k: v for k, v in client.items() if v})
    if code != 200 or answer.get("error"):
        reason = objects.text(answer, "error_description") or objects.text(answer, "error")
        raise ValueError(f"{endpoint} answers {code} {reason}".strip())
    return answer


async def _ask(
    url: str, tls: ssl.SSLContext, headers: list[tuple[str, str]], form: Object | None = None
) -> tuple[int, Object]:
    proxy, timeout = proxies.from_environment(url), aiohttp.ClientTimeout(_REQUEST_TIMEOUT)
    options = proxies.request_options(proxy, url, headers)
    async with (
        aiohttp.ClientSession(connector=proxies.connector(proxy), timeout=timeout) as session,
        session.request("POST" if form else "GET", url, data=form, ssl=tls, **options) as response,
    ):
        with contextlib.suppress(ValueError):
            return response.status, objects.mapping(json.loads(await response.read()))
        return response.status, {}


def _edited(content: bytes, name: str, tokens: Object) -> bytes:
    """Returns a kubeconfig with these tokens for the user. All else stays, comments too."""
    text = content.decode()

    def child(node: Any, key: str) -> Any:
        return next(value for each, value in node.value if each.value == key)

    try:
        for key, token in tokens.items():
            users = child(yaml.compose(text, yaml.SafeLoader), "users").value
            user = next(each for each in users if child(each, "name").value == name)
            config = child(child(child(user, "user"), "auth-provider"), "config")
            if any(each.value == key for each, _ in config.value):
                old = child(config, key)
                start = old.start_mark.index
                end = start + len(text[start : old.end_mark.index].rstrip())
                written = " " * (start == end) + json.dumps(token)
            else:
                first = config.value[0][0].start_mark
                start = end = first.index
                separator = ", " if config.flow_style else "\n" + " " * first.column
                written = f'"{key}": {json.dumps(token)}{separator}'
            text = text[:start] + written + text[end:]
        yaml.compose(text, yaml.SafeLoader)
    except (StopIteration, yaml.YAMLError):
        raise ValueError("YAML anchors keep its tokens from being saved") from None
    return text.encode()


def _overwrite(file: Path, content: bytes) -> None:
    """Writes in place, as kubectl does, which keeps the file's owner, links and mounts."""
    with file.open("r+b") as opened:
        # It first grows by blank lines, so that a full disk cannot leave it half written.
        size = opened.seek(0, os.SEEK_END)
        opened.write(b"\n" * (len(content) - size))
        opened.seek(0)
        opened.write(content.ljust(size, b"\n"))
        opened.truncate(len(content))


def _main(file: str, name: str) -> None:
    try:
        token, expiry = id_token(_user(Path(file), name))
    except _errors.ClusterError as error:
        sys.exit(str(error))
    until = objects.timestamp(int(expiry))
    credential = {"apiVersion": exec_plugin.API_VERSIONS[0], "kind": "ExecCredential"}
    print(json.dumps({**credential, "status": {"token": token, "expirationTimestamp": until}}))


if __name__ == "__main__":
    _main(os.environ[_FILE_VARIABLE], sys.argv[1])
