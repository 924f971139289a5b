"""The strategies of Ingresses and IngressClasses."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object

_PATH_TYPES = ("Exact", "ImplementationSpecific", "Prefix")
_CLASS_ANNOTATION = "kubernetes.io/ingress.class"


class Ingresses(base.WithStatus):
    unmodelled = "an ingress controller: no traffic will be routed"
    columns = tables.columns("Class", "Hosts", "Address", "Ports", "Age")
    first_status: ClassVar[Object] = {"loadBalancer": {}}

    def check(self, obj: Object) -> checks.Errors:
        spec = obj["spec"]
        if "defaultBackend" in spec:
            yield from _backend("spec.defaultBackend", spec["defaultBackend"])
        elif "rules" not in spec:
            yield fields.invalid(
                "spec", None, "either `defaultBackend` or `rules` must be specified"
            )
        for rule, path in checks.each(spec, "rules", "spec"):
            if host := rule.get("host"):
                if checks.parse_ip(host):
                    yield fields.invalid(
                        f"{path}.host", host, "must be a DNS name, not an IP address"
                    )
                problems = names.dns_subdomain(host.removeprefix("*."))
                yield from fields.invalid_each(f"{path}.host", host, problems)
            if "http" in rule:
                yield from checks.present(rule["http"], f"{path}.http", "paths")
                for route, at in checks.each(rule["http"], "paths", f"{path}.http"):
                    yield from _route(at, route)
        name = spec.get("ingressClassName")
        yield from checks.named("spec.ingressClassName", name, names.dns_subdomain)

    def advise(self, obj: Object, old: Object | None) -> Iterator[str]:
        is_annotated = _CLASS_ANNOTATION in base.annotations_of(obj)
        if old is None and is_annotated and "ingressClassName" not in obj["spec"]:
            yield (
                f'annotation "{_CLASS_ANNOTATION}" is deprecated, please use '
                "'spec.ingressClassName' instead"
            )

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        spec = obj["spec"]
        hosts = [rule["host"] for rule in spec.get("rules", ()) if "host" in rule]
        return (
            base.name_of(obj),
            spec.get("ingressClassName", tables.NONE),
            tables.first_few(hosts) or "*",
            ",".join(tables.addresses(obj["status"]["loadBalancer"])),
            "80, 443" if "tls" in spec else "80",
            tables.age(obj, now),
        )


class IngressClasses(base.BuiltIn):
    unmodelled = Ingresses.unmodelled
    columns = tables.columns("Controller", "Parameters", "Age")

    def default(self, obj: Object) -> None:
        if "parameters" in obj["spec"]:
            obj["spec"]["parameters"].setdefault("scope", "Cluster")

    def check(self, obj: Object) -> checks.Errors:
        return checks.domain_prefixed_path("spec.controller", obj["spec"].get("controller", ""))

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        yield from self.check(obj)
        yield from checks.unchanged(obj["spec"], old["spec"], "spec", "controller")

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        shown = tables.NONE
        if parameters := obj["spec"].get("parameters"):
            kind = ".".join(filter(None, (parameters["kind"], parameters.get("apiGroup"))))
            shown = f"{kind}/{parameters['name']}"
        return base.name_of(obj), obj["spec"]["controller"], shown, tables.age(obj, now)


def _route(path: str, route: Object) -> checks.Errors:
    if route.get("pathType") is None:
        yield fields.required(f"{path}.pathType", "pathType must be specified")
        return
    yield from checks.one_of(f"{path}.pathType", route["pathType"], _PATH_TYPES)
    url_path = route.get("path", "")
    if (url_path or route["pathType"] in ("Exact", "Prefix")) and not url_path.startswith("/"):
        yield fields.invalid(f"{path}.path", url_path, "must be an absolute path")
    yield from _backend(f"{path}.backend", route["backend"])


def _backend(path: str, backend: Object) -> checks.Errors:
    if len(backend) != 1:
        both = "cannot set both resource and service backends"
        yield fields.invalid(
            path, "", both if backend else "resource or service backend is required"
        )
    elif service := backend.get("service"):
        yield from checks.required_name(
            f"{path}.service.name", service["name"], names.dns_1035_label
        )
        port = service["port"]
        if not port:
            yield fields.required(path, "port name or number is required")
        elif len(port) > 1:
            yield fields.invalid(path, "", "cannot set both port name & port number")
        else:
            ((key, value),) = port.items()
            yield from checks.port_number_or_name(f"{path}.service.port.{key}", value)
