"""The subresources that only pods have: binding, eviction and log."""

import contextlib
import re

from aiohttp import web

from _dist_test_formats import open_files
from fake_apiserver._machinery import errors, fields, logs, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import metadata, options, placement, preconditions
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.resources import RequestTarget
from fake_apiserver._schema import codecs
from fake_apiserver._server import verbs
from fake_apiserver._server.calls import Call

CONNECTING = ("attach", "exec", "portforward")

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NOT_RUNNING = ("Pending", "Succeeded", "Failed")


def bind(registry: Registry, call: Call, target: RequestTarget) -> web.Response:
    write_options = verbs.options_of(call, "CreateOptions")
    binding = verbs.decode(call, codecs.built_in("v1", "Binding"), write_options)
    wanted, node = binding["metadata"], binding["target"]
    if target.name and wanted.get("name") != target.name:
        raise errors.bad_request("name in URL does not match name in Binding object")
    problems = []
    if node.get("kind", "Node") != "Node":
        problems.append(fields.not_supported("target.kind", node["kind"], ["Node", "<empty>"]))
    if not node.get("name"):
        problems.append(fields.required("target.name"))
    if problems:
        raise errors.unclassified(errors.summarize(problems))
    target = RequestTarget(
        registry.resources.require("pods"), target.namespace, wanted.get("name", "")
    )
    current = registry.reader.get(target)
    preconditions.require_same_uid(target, binding, current)
    pod = placement.bound(current.obj, node["name"], registry.clock.now())
    annotations = pod["metadata"].get("annotations", {}) | wanted.get("annotations", {})
    if not write_options.dry_run:
        registry.overwrite("pods", metadata.with_fields(pod, annotations=annotations or None))
    return call.reply_json(verbs.success(code=201), code=201)


def evict(registry: Registry, call: Call, target: RequestTarget) -> web.Response:
    write_options = verbs.options_of(call, "CreateOptions")
    call.body = call.body.replace(b"policy/v1beta1", b"policy/v1")  # Alike, and still taken.
    eviction = verbs.decode(call, codecs.built_in("policy/v1", "Eviction"), write_options)
    if eviction["metadata"].get("name") != target.name:
        raise errors.bad_request("name in URL does not match name in Eviction object")
    dry_run = {"dryRun": ["All"]} if write_options.dry_run else {}
    delete_options = options.for_delete(eviction.get("deleteOptions", {}) | dry_run)
    pod = registry.reader.get(target).obj
    if pod["status"].get("phase") not in _NOT_RUNNING and registry.list(
        "poddisruptionbudgets.policy", target.namespace
    ):
        call.warnings.append("dist-test's fake cluster does not enforce PodDisruptionBudgets")
    registry.deleter.check(target, delete_options)
    if not delete_options.dry_run:
        registry.overwrite("pods", placement.marked_for_eviction(pod, registry.clock.now()))
    # The condition has changed the resourceVersion, and the preconditions are already checked.
    registry.deleter.delete(target, delete_options.without_preconditions())
    return call.reply_json(verbs.success(code=201), code=201)


async def log(
    registry: Registry, source: logs.LogSource | None, call: Call, target: RequestTarget
) -> web.StreamResponse:
    numbers = _log_numbers(call.query, target.name)
    since = _since(call.query, numbers["sinceSeconds"], registry.clock.now())
    pod = registry.reader.get(target).obj
    log_options = logs.LogOptions(
        container=container_of(pod, options.text(call.query, "container")),
        previous=bool(options.flag(call.query, "previous")),
        follow=bool(options.flag(call.query, "follow")),
        timestamps=bool(options.flag(call.query, "timestamps")),
        tail_lines=numbers["tailLines"],
        since=since,
        limit_bytes=numbers["limitBytes"],
    )
    node = pod["spec"].get("nodeName")
    if not node:
        return call.reply(b"", code=204, content_type="")
    if registry.get("nodes", "", node) is None:
        raise errors.not_found("pods", node)  # The real server names the wrong resource too.
    if source is None:
        raise errors.not_modelled("logs in a cluster that runs no pods")
    if log_options.follow:
        open_files.make_room()
    chunks = source.stream(pod, log_options)
    allowed = call.fault.after_bytes if call.fault else None
    async with contextlib.AsyncExitStack() as stack:
        if close := getattr(chunks, "aclose", None):
            stack.push_async_callback(close)
        response = await call.start_stream("text/plain")
        async for chunk in chunks:
            await response.write(chunk[:allowed])
            if allowed is not None and (allowed := allowed - len(chunk)) <= 0:
                break
    if call.fault:
        call.note_strike()
        call.hang_up()
        registry.clock.has_news = True  # The client gets to resume before the pod can go.
    return response


def _log_numbers(query: options.Query, pod_name: str) -> dict[str, int | None]:
    bounds = {
        "tailLines": (0, "must be greater than or equal to 0"),
        "limitBytes": (1, "must be greater than 0"),
        "sinceSeconds": (1, "must be greater than 0"),
    }
    numbers = {key: options.integer(query, key) for key in bounds}
    problems = [
        fields.invalid(key, number, detail)
        for key, (least, detail) in bounds.items()
        if (number := numbers[key]) is not None and number < least
    ]
    if "sinceSeconds" in query and options.text(query, "sinceTime"):
        detail = "at most one of `sinceTime` or `sinceSeconds` may be specified"
        problems.append(fields.forbidden("[]", detail))
    if "stream" in query:
        problems.append(fields.forbidden("stream", "may not be specified"))
    if problems:
        raise errors.invalid("PodLogOptions", pod_name, problems)
    return numbers


def _since(query: options.Query, seconds: int | None, now: float) -> float | None:
    if seconds is not None:
        return now - seconds
    if not (timestamp := options.text(query, "sinceTime")):
        return None
    if _RFC_3339.fullmatch(timestamp):
        with contextlib.suppress(ValueError):
            return objects.parse_time(timestamp)
    date = _DATE.match(timestamp)
    rest, expected = (timestamp[date.end() :], "T") if date else (timestamp, "2006")
    raise errors.bad_request(
        f'parsing time {fields.quote(timestamp)} as "2006-01-02T15:04:05Z07:00": '
        f'cannot parse {fields.quote(rest)} as "{expected}"'
    )


def container_of(pod: Object, wanted: str) -> str:
    spec, pod_name = pod["spec"], pod["metadata"]["name"]
    names: list[str] = [
        container["name"]
        for key in ("initContainers", "containers", "ephemeralContainers")
        for container in spec.get(key, ())
    ]
    if wanted in names:
        return wanted
    if wanted:
        raise errors.bad_request(f"container {wanted} is not valid for pod {pod_name}")
    if len(spec["containers"]) == 1:
        return str(spec["containers"][0]["name"])
    raise errors.bad_request(
        f"a container name must be specified for pod {pod_name}, choose one of: [{' '.join(names)}]"
    )
