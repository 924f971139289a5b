"""The strategies of ConfigMaps, Secrets and ServiceAccounts."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Write

_SIZE_LIMIT = 1024 * 1024
_ACCOUNT_NAME = "kubernetes.io/service-account.name"
_MOUNTABLE = "kubernetes.io/enforce-mountable-secrets"
_JSON_KEYS = {
    "kubernetes.io/dockercfg": ".dockercfg",
    "kubernetes.io/dockerconfigjson": ".dockerconfigjson",
}
_REQUIRED_KEYS = {
    "kubernetes.io/basic-auth": ("username", "password"),
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    **{secret_type: (key,) for secret_type, key in _JSON_KEYS.items()},
}


class ConfigMaps(base.BuiltIn):
    columns = tables.columns("Data", "Age")

    def check(self, obj: Object) -> checks.Errors:
        texts, binaries = obj.get("data", {}), obj.get("binaryData", {})
        for key in texts:
            yield from checks.named(f"data[{key}]", key, names.config_key)
            if key in binaries:
                yield fields.invalid(f"data[{key}]", key, "duplicate of key present in binaryData")
        for key in binaries:
            yield from checks.named(f"binaryData[{key}]", key, names.config_key)
        if sum(len(text.encode()) for text in texts.values()) + _size(binaries) > _SIZE_LIMIT:
            yield fields.too_long("[]", _SIZE_LIMIT)

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        yield from _frozen(obj, old)
        yield from self.check(obj)

    def read_back(self, obj: Object) -> bool:
        return _empty_the_nulls(obj.get("binaryData", {}))

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        count = len(obj.get("data", ())) + len(obj.get("binaryData", ()))
        return base.name_of(obj), count, tables.age(obj, now)


class Secrets(base.BuiltIn):
    columns = tables.columns("Type", "Data", "Age")

    def default(self, obj: Object) -> None:
        obj.setdefault("type", "Opaque")
        for key, text in obj.pop("stringData", {}).items():
            obj.setdefault("data", {})[key] = base64.b64encode(text.encode()).decode()

    def check(self, obj: Object) -> checks.Errors:
        data = obj.get("data", {})
        for key in data:
            yield from checks.named(f"data[{key}]", key, names.config_key)
        if _size(data) > _SIZE_LIMIT:
            yield fields.too_long("data", _SIZE_LIMIT)
        is_token = obj["type"] == "kubernetes.io/service-account-token"
        if is_token and not base.annotations_of(obj).get(_ACCOUNT_NAME):
            yield fields.required(f"metadata.annotations[{_ACCOUNT_NAME}]")
        missing = [key for key in _REQUIRED_KEYS.get(obj["type"], ()) if key not in data]
        if obj["type"] == "kubernetes.io/ssh-auth" and not data.get("ssh-privatekey"):
            missing = ["ssh-privatekey"]
        if obj["type"] != "kubernetes.io/basic-auth" or len(missing) > 1:
            yield from (fields.required(f"data[{key}]") for key in missing)
        key = _JSON_KEYS.get(obj["type"])
        if key in data and (why := _why_not_json(base64.b64decode(data[key] or ""))):
            yield fields.invalid(f"data[{key}]", "<secret contents redacted>", why)

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        yield from checks.unchanged(obj, old, "", "type")
        yield from _frozen(obj, old)
        yield from self.check(obj)

    def advise(self, obj: Object, old: Object | None) -> Iterator[str]:
        if obj["type"] != "kubernetes.io/tls":
            return
        for key, title in (("tls.crt", "certificate"), ("tls.key", "key")):
            if b"-----BEGIN " not in base64.b64decode(obj["data"][key] or ""):
                yield f"tls: failed to find any PEM data in {title} input"
                return

    def read_back(self, obj: Object) -> bool:
        return _empty_the_nulls(obj.get("data", {}))

    def selectable_fields(self, obj: Object) -> Mapping[str, str]:
        return {"type": obj.get("type", "")}

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return base.name_of(obj), obj["type"], len(obj.get("data", ())), tables.age(obj, now)


class ServiceAccounts(base.BuiltIn):
    columns = tables.columns("Secrets", "Age")

    def prepare(self, obj: Object, write: Write) -> None:
        if "secrets" in obj:
            obj["secrets"] = [
                {"name": secret["name"]} if "name" in secret else {} for secret in obj["secrets"]
            ]

    def advise(self, obj: Object, old: Object | None) -> Iterator[str]:
        if _MOUNTABLE in base.annotations_of(obj).keys() - base.annotations_of(old or {}).keys():
            yield (
                f"metadata.annotations[{_MOUNTABLE}]: deprecated in v1.32+; prefer separate "
                "namespaces to isolate access to mounted secrets"
            )

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return base.name_of(obj), len(obj.get("secrets", ())), tables.age(obj, now)


def _size(encoded: Mapping[str, str | None]) -> int:
    return sum(len((value or "").rstrip("=")) * 3 // 4 for value in encoded.values())


def _empty_the_nulls(encoded: dict[str, str | None]) -> bool:
    nulls = [key for key, value in encoded.items() if value is None]
    encoded.update(dict.fromkeys(nulls, ""))
    return bool(nulls)


def _frozen(obj: Object, old: Object) -> checks.Errors:
    for key in ("immutable", "data", "binaryData") if old.get("immutable") else ():
        if obj.get(key) != old.get(key):
            yield fields.forbidden(key, "field is immutable when `immutable` is set")


def _why_not_json(content: bytes) -> str:
    text = content.decode(errors="replace")
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        if error.pos >= len(text):
            return "unexpected end of JSON input"
        return f"invalid character '{text[error.pos]}' looking for beginning of value"
    except (RecursionError, ValueError):
        return "exceeded max depth"
    if value is None or isinstance(value, dict):
        return ""
    kind = {list: "array", str: "string", bool: "bool"}.get(type(value), "number")
    return f"json: cannot unmarshal {kind} into Go value of type map[string]interface {{}}"
