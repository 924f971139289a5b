"""What each verb does to a resource, or to a subresource that takes the whole object."""

from aiohttp import web

from fake_apiserver._machinery import errors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import options, resources, scale, writes
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.resources import Target
from fake_apiserver._schema import codecs, managed_fields
from fake_apiserver._server import views
from fake_apiserver._server.calls import Call
from fake_apiserver._storage.records import Record


def get(registry: Registry, call: Call, target: Target) -> web.Response:
    view = views.View(call, target.resource)
    record = registry.reader.get(target, options.text(call.query, "resourceVersion"))
    if target.subresource == "scale":
        return view.reply_as_it_is(scale.of(target.resource, record.obj, must_have_replicas=True))
    return view.reply_object(record, registry.clock.now())


def list_objects(registry: Registry, call: Call, target: Target) -> web.Response:
    view = views.View(call, target.resource)
    page = registry.reader.list(target, options.for_list(call.query))
    return view.reply_list(page, registry.clock.now())


def create(registry: Registry, call: Call, target: Target) -> web.Response:
    view = views.View(call, target.resource)
    write_options = options_of(call, "CreateOptions")
    obj = decode(call, target.resource.codec, write_options)
    record = registry.writer.create(target, obj, write_options)
    return view.reply_object(record, registry.clock.now(), code=201)


def update(registry: Registry, call: Call, target: Target) -> web.Response:
    view = views.View(call, target.resource)
    write_options = options_of(call, "UpdateOptions")
    obj = decode(call, _codec_of(target), write_options)
    writes.require_named(target, obj)
    current = registry.reader.find(target)
    writes.require_same_uid(target, obj, current)
    if current is not None:
        return _replace(registry, view, target, obj, current, write_options)
    if target.subresource or not target.resource.create_on_update:
        raise errors.not_found(target.resource.name, target.name)
    obj["metadata"].pop("resourceVersion", None)
    record = registry.writer.create(target, obj, write_options)
    return view.reply_object(record, registry.clock.now(), code=201)


def patch(registry: Registry, call: Call, target: Target) -> web.Response:
    resource, patch_type = target.resource, call.content_type
    resource.codec.check_patch_type(patch_type)
    view = views.View(call, resource)
    write_options = options_of(call, "PatchOptions", patch_type)
    current = registry.reader.find(target)
    applied = codecs.is_apply(patch_type)
    if current is None and (target.subresource or not applied):
        raise errors.not_found(resource.name, target.name)
    old = current and resources.as_served(resource, current.obj)
    if old and target.subresource == "scale":
        old = scale.of(resource, old)
    codec, validation = _codec_of(target), write_options.field_validation
    if old and not applied:
        decoded = codec.patch(old, call.body, patch_type, validation)
    else:
        author = writes.author_of(target, write_options, registry.clock.now())
        decoded = codec.apply(old, call.body, author, write_options.force, validation)
    call.warnings += decoded.warnings
    obj = decoded.obj
    _require_patch_named(target, obj)
    if current is not None:
        obj["metadata"].setdefault("resourceVersion", str(current.revision))
        return _replace(registry, view, target, obj, current, write_options, applied=applied)
    if uid := obj["metadata"].get("uid"):
        why = f"the provided object specified UID {uid}, and no existing object was found"
        raise errors.conflict(resource.name, target.name, f"uid mismatch: {why}")
    obj["metadata"].pop("resourceVersion", None)
    record = registry.writer.create(target, obj, write_options, applied=True)
    return view.reply_object(record, registry.clock.now(), code=201)


def delete(registry: Registry, call: Call, target: Target) -> web.Response:
    resource = target.resource
    view = views.View(call, resource)
    delete_options = _delete_options(call)
    outcome = registry.deleter.delete(target, delete_options)
    meta = outcome.obj["metadata"]
    if outcome.gone and not resource.delete_returns_object:
        details = errors.details_of(resource.name, target.name) | {"uid": meta["uid"]}
        return view.reply_as_it_is(success(details=details))
    code = 202 if not outcome.gone and delete_options.orphan_dependents is False else 200
    record = Record(outcome.obj, int(meta["resourceVersion"]))
    return view.reply_object(record, registry.clock.now(), code=code)


def delete_collection(registry: Registry, call: Call, target: Target) -> web.Response:
    view = views.View(call, target.resource)
    list_options, delete_options = options.for_list(call.query), _delete_options(call)
    page = registry.reader.list(target, list_options)
    registry.deleter.delete_all(target.resource, page.records, delete_options)
    return view.reply_list(page, registry.clock.now())


def options_of(call: Call, kind: str, patch_type: str = "") -> options.WriteOptions:
    return options.for_write(
        kind,
        call.query,
        default_manager=managed_fields.manager_of(call.header("User-Agent")),
        warnings=call.warnings,
        patch_type=patch_type,
    )


def decode(call: Call, codec: codecs.Codec, write_options: options.WriteOptions) -> Object:
    decoded = codec.decode(call.body, call.header("Content-Type"), write_options.field_validation)
    call.warnings += decoded.warnings
    return decoded.obj


def success(**content: object) -> Object:
    return {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", **content}


def _codec_of(target: Target) -> codecs.Codec:
    if target.subresource == "scale":
        return codecs.built_in(scale.API_VERSION, scale.KIND)
    return target.resource.codec


def _replace(
    registry: Registry,
    view: views.View,
    target: Target,
    obj: Object,
    current: Record,
    write_options: options.WriteOptions,
    *,
    applied: bool = False,
) -> web.Response:
    resource = target.resource
    if target.subresource != "scale":
        record = registry.writer.update(target, obj, current, write_options, applied=applied)
        return view.reply_object(record, registry.clock.now())
    parent = scale.applied_to(resource, resources.as_served(resource, current.obj), obj)
    record = registry.writer.update(target, parent, current, write_options)
    return view.reply_as_it_is(scale.of(resource, record.obj))


def _require_patch_named(target: Target, obj: Object) -> None:
    if not obj["metadata"].get("name"):
        raise errors.bad_request(
            f"the name of the object ({target.name} based on URL) was undeterminable: "
            "name must be provided"
        )
    writes.require_named(target, obj)


def _delete_options(call: Call) -> options.DeleteOptions:
    if not call.body:
        return options.for_delete(options.delete_body_of(call.query))
    codec = codecs.built_in("v1", "DeleteOptions")
    return options.for_delete(codec.decode(call.body, call.header("Content-Type"), "Ignore").obj)
