"""The strategies of Endpoints and EndpointSlices."""

from collections.abc import Sequence

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object

_ROUTING = "routing to endpoints"


class Endpoints(base.BuiltIn):
    unmodelled = _ROUTING
    columns = tables.columns("Endpoints", "Age")

    def default(self, obj: Object) -> None:
        for subset in obj.get("subsets", ()):
            for port in subset.get("ports", ()):
                port.setdefault("protocol", "TCP")

    def check(self, obj: Object) -> checks.Errors:
        for subset, path in checks.each(obj, "subsets", ""):
            if "addresses" not in subset and "notReadyAddresses" not in subset:
                yield fields.required(path, "must specify `addresses` or `notReadyAddresses`")
            for key in ("addresses", "notReadyAddresses"):
                for address, at in checks.each(subset, key, path):
                    if checks.parse_ip(address["ip"]) is None:
                        yield from checks.ip_address(f"{at}.ip", address["ip"])
                        yield fields.invalid(
                            f"{at}.ip", address["ip"], "must be a valid IP address"
                        )
                    else:
                        yield from checks.routable_ip(f"{at}.ip", address["ip"])
                    yield from _host_names(at, address)
            for port, at in checks.each(subset, "ports", path):
                if "name" in port or len(subset["ports"]) > 1:
                    yield from checks.required_name(f"{at}.name", port.get("name"), names.dns_label)
                yield from checks.port_number(f"{at}.port", port["port"])
                yield from _protocols(at, port)

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        targets = [
            f"{address['ip']}:{port['port']}" if port else address["ip"]
            for subset in obj.get("subsets", ())
            for port in subset.get("ports", [None])
            for address in subset.get("addresses", ())
        ]
        shown = tables.first_few(targets) if "subsets" in obj else tables.NONE
        return base.name_of(obj), shown, tables.age(obj, now)


class EndpointSlices(base.BuiltIn):
    unmodelled = _ROUTING
    columns = tables.columns("AddressType", "Ports", "Endpoints", "Age")

    def default(self, obj: Object) -> None:
        for port in obj.get("ports") or ():
            port.setdefault("name", "")
            port.setdefault("protocol", "TCP")

    def check(self, obj: Object) -> checks.Errors:
        yield from checks.required_one_of(
            "addressType", obj["addressType"], ("FQDN", "IPv4", "IPv6")
        )
        for endpoint, path in checks.each(obj, "endpoints", ""):
            if not endpoint["addresses"]:
                yield fields.required(f"{path}.addresses", "must contain at least 1 address")
            for address, at in checks.each(endpoint, "addresses", path):
                if obj["addressType"] in ("IPv4", "IPv6"):
                    yield from checks.routable_ip(at, address)
                    parsed = checks.parse_ip(address)
                    if parsed and f"IPv{parsed.version}" != obj["addressType"]:
                        detail = f"must be an {obj['addressType']} address"
                        yield fields.invalid(f"{path}.addresses", address, detail)
            yield from _host_names(path, endpoint)
        for port, at in checks.each(obj, "ports", ""):
            yield from checks.named(f"{at}.name", port["name"] or None, names.dns_label)
            yield from _protocols(at, port)

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        yield from self.check(obj)
        yield from checks.unchanged(obj, old, "", "addressType")

    def changes_generation(self, obj: Object, old: Object) -> bool:
        return any(obj.get(key) != old.get(key) for key in ("endpoints", "ports")) or (
            base.labels_of(obj) != base.labels_of(old)
        )

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        ports = [str(port.get("port", port["name"])) for port in obj.get("ports") or ()]
        addresses = [
            address for each in obj.get("endpoints") or () for address in each["addresses"]
        ]
        return (
            base.name_of(obj),
            obj["addressType"],
            tables.first_few(ports) or tables.UNSET,
            tables.first_few(addresses) or tables.UNSET,
            tables.age(obj, now),
        )


def _host_names(path: str, endpoint: Object) -> checks.Errors:
    yield from checks.named(f"{path}.hostname", endpoint.get("hostname"), names.dns_label)
    yield from checks.named(f"{path}.nodeName", endpoint.get("nodeName"), names.dns_subdomain)


def _protocols(path: str, port: Object) -> checks.Errors:
    yield from checks.one_of(f"{path}.protocol", port["protocol"], checks.PROTOCOLS)
    yield from checks.named(f"{path}.appProtocol", port.get("appProtocol"), names.qualified_name)
