"""The options of each verb, read from a query and checked as the real server does."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from fake_apiserver._machinery import errors, fields, selectors
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import codecs

Query: TypeAlias = Mapping[str, Sequence[str]]
# Takes the object to be written and the stored one, if any. May raise `ApiError`.
Permit: TypeAlias = Callable[[Object, Object | None], None]


_MANAGER_BYTES = 128
_INTEGER = re.compile(r"[-+]?[0-9]+")
_INT64 = range(-(1 << 63), 1 << 63)
_FIELD_VALIDATIONS = ("", "Ignore", "Strict", "Warn")
_PROPAGATIONS = ("Foreground", "Background", "Orphan")


@dataclasses.dataclass(frozen=True, slots=True)
class WriteOptions:
    manager: str
    dry_run: bool = False
    field_validation: str = "Warn"
    force: bool = False
    residue: Object | None = None  # See `codecs.Decoded`.
    # The write adds to these, whether or not it succeeds.
    warnings: list[str] = dataclasses.field(default_factory=list)
    permit: Permit | None = None
    wants_advice: bool = True  # The cluster's own components read no warnings.


@dataclasses.dataclass(frozen=True, slots=True)
class DeleteOptions:
    grace_seconds: int | None = None
    propagation: str | None = None
    orphan_dependents: bool | None = None
    uid: str | None = None
    resource_version: str | None = None
    dry_run: bool = False

    def without_preconditions(self) -> "DeleteOptions":
        return dataclasses.replace(self, uid=None, resource_version=None)


@dataclasses.dataclass(frozen=True, slots=True)
class ListOptions:
    labels: selectors.Selector
    fields: selectors.Selector
    resource_version: str = ""
    match: str = ""
    limit: int = 0
    continue_token: str = ""
    timeout_seconds: int = 0
    bookmarks: bool = False
    send_initial_events: bool | None = None


def text(query: Query, key: str) -> str:
    return query[key][0] if key in query else ""


def flag(query: Query, key: str) -> bool | None:
    return text(query, key).lower() not in ("0", "false") if key in query else None


def integer(query: Query, key: str) -> int | None:
    if key not in query:
        return None
    value = text(query, key)
    if not _INTEGER.fullmatch(value):
        problem = "invalid syntax"
    elif len(value) > len(str(_INT64.start)) or int(value) not in _INT64:
        problem = "value out of range"
    else:
        return int(value)
    raise errors.bad_request(f"strconv.ParseInt: parsing {fields.quote(value)}: {problem}")


def for_write(
    kind: str,
    query: Query,
    *,
    default_manager: str,
    warnings: list[str],
    patch_type: str = "",
    permit: Permit | None = None,
) -> WriteOptions:
    """Reads options of a `kind` such as "CreateOptions"."""
    if not query and not patch_type:
        return WriteOptions(default_manager, warnings=warnings, permit=permit)
    manager, validation = text(query, "fieldManager"), text(query, "fieldValidation")
    force = flag(query, "force")
    problems = []
    if patch_type == codecs.APPLY_PATCH and not manager:
        problems.append(fields.required("fieldManager", "is required for apply patch"))
    if patch_type not in ("", codecs.APPLY_PATCH) and force is not None:
        problems.append(fields.forbidden("force", "may not be specified for non-apply patch"))
    problems += _check_manager(manager)
    problems += _check_dry_run(query.get("dryRun", ()))
    if validation not in _FIELD_VALIDATIONS:
        problems.append(fields.not_supported("fieldValidation", validation, _FIELD_VALIDATIONS))
    _refuse(kind, problems)
    return WriteOptions(
        manager=manager or default_manager,
        dry_run="dryRun" in query,
        field_validation=validation or "Warn",
        force=bool(force),
        warnings=warnings,
        permit=permit,
    )


def delete_body_of(query: Query) -> Object:
    """Returns the DeleteOptions that a query stands for, when a request has no body."""
    return {
        "gracePeriodSeconds": integer(query, "gracePeriodSeconds"),
        "orphanDependents": flag(query, "orphanDependents"),
        "propagationPolicy": text(query, "propagationPolicy")
        if "propagationPolicy" in query
        else None,
        "preconditions": {key: query[key][0] for key in ("uid", "resourceVersion") if key in query},
        "dryRun": query.get("dryRun", ()),
    }


def for_delete(body: Object) -> DeleteOptions:
    propagation, orphan = body.get("propagationPolicy"), body.get("orphanDependents")
    problems = []
    if propagation is not None and orphan is not None:
        detail = "orphanDependents and deletionPropagation cannot be both set"
        problems.append(fields.invalid("propagationPolicy", propagation, detail))
    if propagation not in (None, *_PROPAGATIONS):
        supported = (*_PROPAGATIONS, "nil")
        problems.append(fields.not_supported("propagationPolicy", propagation, supported))
    problems += _check_dry_run(body.get("dryRun", ()))
    _refuse("DeleteOptions", problems)
    preconditions = body.get("preconditions", {})
    grace = body.get("gracePeriodSeconds")
    return DeleteOptions(
        grace_seconds=1 if grace is not None and grace < 0 else grace,
        propagation=propagation,
        orphan_dependents=orphan,
        uid=preconditions.get("uid"),
        resource_version=preconditions.get("resourceVersion"),
        dry_run=bool(body.get("dryRun")),
    )


def for_list(query: Query, *, watch: bool = False) -> ListOptions:
    options = ListOptions(
        timeout_seconds=integer(query, "timeoutSeconds") or 0,
        limit=integer(query, "limit") or 0,
        labels=selectors.parse_labels(text(query, "labelSelector")),
        fields=selectors.parse_fields(text(query, "fieldSelector")),
        resource_version=text(query, "resourceVersion"),
        match=text(query, "resourceVersionMatch"),
        continue_token=text(query, "continue"),
        bookmarks=bool(flag(query, "allowWatchBookmarks")),
        send_initial_events=flag(query, "sendInitialEvents"),
    )
    _refuse("ListOptions", list(_check_watch(options) if watch else _check_list(options)))
    return options


def parse_revision(resource_version: str) -> int:
    """Reads a resourceVersion. Empty is 0."""
    if not resource_version:
        return 0
    if not resource_version.isascii() or not resource_version.isdigit():
        problem = "invalid syntax"
    elif len(resource_version) > len(str(1 << 64)) or int(resource_version) >= 1 << 64:
        problem = "value out of range"
    else:
        return int(resource_version)
    raise ValueError(f"strconv.ParseUint: parsing {fields.quote(resource_version)}: {problem}")


def _check_list(options: ListOptions) -> Iterator[FieldError]:
    if options.match:
        if not options.resource_version:
            yield _bad_match("resourceVersionMatch is forbidden unless resourceVersion is provided")
        if options.continue_token:
            yield _bad_match("resourceVersionMatch is forbidden when continue is provided")
        if options.match not in ("Exact", "NotOlderThan"):
            supported = ("Exact", "NotOlderThan", "")
            yield fields.not_supported("resourceVersionMatch", options.match, supported)
        if options.match == "Exact" and options.resource_version == "0":
            yield _bad_match('resourceVersionMatch "exact" is forbidden for resourceVersion "0"')
    if options.send_initial_events is not None:
        yield fields.forbidden("sendInitialEvents", "sendInitialEvents is forbidden for list")


def _check_watch(options: ListOptions) -> Iterator[FieldError]:
    if options.send_initial_events is not None and options.match != "NotOlderThan":
        yield _bad_match("sendInitialEvents requires setting resourceVersionMatch to NotOlderThan")
    if options.match:
        if options.send_initial_events is None:
            yield _bad_match(
                "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided"
            )
        if options.match != "NotOlderThan":
            yield fields.not_supported("resourceVersionMatch", options.match, ["NotOlderThan"])
        if options.continue_token:
            yield _bad_match("resourceVersionMatch is forbidden when continue is provided")


def _bad_match(detail: str) -> FieldError:
    return fields.forbidden("resourceVersionMatch", detail)


def _check_manager(manager: str) -> Iterator[FieldError]:
    if len(manager.encode()) > _MANAGER_BYTES:
        yield fields.too_long("fieldManager", _MANAGER_BYTES)
    if not manager.isprintable():
        for index, character in enumerate(manager[:_MANAGER_BYTES]):
            if not character.isprintable():
                detail = f"invalid character U+{ord(character):04X} (at position {index})"
                yield fields.invalid("fieldManager", manager, detail)


def _check_dry_run(values: Sequence[str]) -> Iterator[FieldError]:
    if any(value != "All" for value in values):
        yield fields.not_supported("dryRun", list(values), ["All"])


def _refuse(kind: str, problems: Sequence[FieldError]) -> None:
    if problems:
        raise errors.invalid(f"{kind}.meta.k8s.io", "", problems)
