"""The CEL functions for quantities, URLs, addresses and name formats."""

import functools
import ipaddress
import urllib.parse
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from fake_apiserver._crds import formats
from fake_apiserver._crds.cel import values
from fake_apiserver._machinery import names, quantities

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface

# The real server knows these too. A rule that calls one is warned about, and not enforced.
NOT_MODELLED = frozenset(
    {"semver", "isSemver", "major", "minor", "patch", "getDayOfYear", "getMilliseconds"}
    | {"isLinkLocalMulticast", "optional.unwrap", "unwrapOpt", "transformMapEntry"}
    | {"format.named", "format.uri", "format.uuid", "format.byte", "format.date", "format.datetime"}
)


def _succeeds(parse: Callable[[str], object]) -> Callable[[str], bool]:
    def succeeds(text: str) -> bool:
        try:
            parse(str.__str__(text))
        except ValueError:
            return False
        return True

    return succeeds


def _url(text: str) -> urllib.parse.SplitResult:
    if not formats.accepts("uri", text):
        raise ValueError("URL parse error during conversion from string: invalid URI for request")
    return urllib.parse.urlsplit(text)


def _address(value: str | _Interface) -> _Address:
    if not isinstance(value, str):
        return value.ip
    if "%" in value:
        raise ValueError(f'IP address "{value}" with zone value is not allowed')
    return ipaddress.ip_address(value)


def _cidr(value: str | _Interface) -> _Interface:
    if isinstance(value, str) and not value.partition("/")[2].isdigit():
        raise ValueError("network address parse error during conversion from string")
    return ipaddress.ip_interface(value)


def _as_integer(amount: Fraction) -> int:
    if amount.denominator != 1:
        raise ValueError("cannot convert value to integer")
    return int(amount)


def _validate(check: Callable[[str], Sequence[str]], text: str) -> values.Optional:
    return values.Optional(list(problems)) if (problems := check(text)) else values.NONE


def _constant(value: object) -> Callable[[], object]:
    return lambda: value


_NAME_CHECKS: dict[str, Callable[..., Sequence[str]]] = {
    "dns1123Label": names.dns_label,
    "dns1123Subdomain": names.dns_subdomain,
    "dns1035Label": names.dns_1035_label,
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity": quantities.parse,
    "isQuantity": _succeeds(quantities.parse),
    "isInteger": lambda amount: amount.denominator == 1,
    "asInteger": _as_integer,
    "asApproximateFloat": float,
    "sign": lambda amount: (amount > 0) - (amount < 0),
    "add": Fraction.__add__,
    "sub": Fraction.__sub__,
    "isGreaterThan": lambda left, right: left > right,
    "isLessThan": lambda left, right: left < right,
    "compareTo": lambda left, right: (left > right) - (left < right),
    "url": _url,
    "isURL": _succeeds(_url),
    "getScheme": lambda url: url.scheme,
    "getHost": lambda url: url.netloc.rpartition("@")[2],
    "getHostname": lambda url: url.hostname or "",
    "getPort": lambda url: str(url.port or ""),
    "getEscapedPath": lambda url: urllib.parse.quote(url.path, safe="/%:@&=+$,;"),
    "getQuery": lambda url: urllib.parse.parse_qs(url.query, keep_blank_values=True),
    "ip": _address,
    "isIP": _succeeds(_address),
    "ip.isCanonical": lambda text: str(_address(text)) == text,
    "family": lambda address: address.version,
    "isUnspecified": lambda address: address.is_unspecified,
    "isLoopback": lambda address: address.is_loopback,
    "isLinkLocalUnicast": lambda address: address.is_link_local,
    "isGlobalUnicast": lambda a: (
        not (a.is_unspecified or a.is_loopback or a.is_multicast or a.is_link_local)
    ),
    "cidr": _cidr,
    "isCIDR": _succeeds(_cidr),
    "containsIP": lambda cidr, address: ipaddress.ip_address(address) in cidr.network,
    "containsCIDR": lambda cidr, other: _cidr(other).network.subnet_of(cidr.network),
    "masked": lambda cidr: _cidr(str(cidr.network)),
    "prefixLength": lambda cidr: cidr.network.prefixlen,
    "validate": _validate,
    "format.qualifiedName": _constant(names.qualified_name),
    "format.labelValue": _constant(names.label_value),
    **{f"format.{name}": _constant(check) for name, check in _NAME_CHECKS.items()},
    **{
        f"format.{name}Prefix": _constant(functools.partial(check, prefix=True))
        for name, check in _NAME_CHECKS.items()
    },
}
