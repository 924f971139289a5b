"""Refusals, in the shape of the API's Status object.

A resource is spelled as in "pods" or "jobs.batch", and a kind as in "Pod" or "Job.batch".
"""

from collections.abc import Sequence

from fake_apiserver._machinery import fields
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object


class ApiError(Exception):
    def __init__(self, code: int, reason: str, message: str, details: Object | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.message = message
        self.details = details
        self.metadata: Object = {}

    def to_status(self) -> Object:
        status: Object = {"kind": "Status", "apiVersion": "v1", "metadata": self.metadata}
        status |= {"status": "Failure", "message": self.message}
        if self.reason:
            status["reason"] = self.reason
        if self.details is not None:
            status["details"] = self.details
        status["code"] = self.code
        return status


def details_of(resource: str, name: str = "") -> Object:
    """Returns the part of a Status that says which object it is about."""
    kind, _, group = resource.partition(".")
    details = {"name": name, "group": group, "kind": kind}
    return {key: value for key, value in details.items() if value}


def bad_request(message: str) -> ApiError:
    return ApiError(400, "BadRequest", message)


def unauthorized() -> ApiError:
    return ApiError(401, "Unauthorized", "Unauthorized")


def forbidden(resource: str, name: str, why: str, causes: Sequence[Object] = ()) -> ApiError:
    subject = f"{resource} {fields.quote(name)}" if name else resource
    details = details_of(resource, name) | ({"causes": list(causes)} if causes else {})
    return ApiError(403, "Forbidden", f"{subject} is forbidden: {why}", details)


def not_found(resource: str, name: str) -> ApiError:
    message = f"{resource} {fields.quote(name)} not found"
    return ApiError(404, "NotFound", message, details_of(resource, name))


def no_such_path() -> ApiError:
    return ApiError(404, "NotFound", "the server could not find the requested resource", {})


def method_not_allowed() -> ApiError:
    message = "the server does not allow this method on the requested resource"
    return ApiError(405, "MethodNotAllowed", message, {})


def method_not_supported(resource: str, action: str) -> ApiError:
    message = f"{action} is not supported on resources of kind {fields.quote(resource)}"
    return ApiError(405, "MethodNotAllowed", message, details_of(resource))


def already_exists(resource: str, name: str) -> ApiError:
    message = f"{resource} {fields.quote(name)} already exists"
    return ApiError(409, "AlreadyExists", message, details_of(resource, name))


def conflict(resource: str, name: str, why: str) -> ApiError:
    message = f"Operation cannot be fulfilled on {resource} {fields.quote(name)}: {why}"
    return ApiError(409, "Conflict", message, details_of(resource, name))


def expired(message: str) -> ApiError:
    return ApiError(410, "Expired", message)


def too_large(why: str) -> ApiError:
    return ApiError(413, "RequestEntityTooLarge", f"Request entity too large: {why}")


def unsupported_media_type(accepted: Sequence[str]) -> ApiError:
    message = "the body of the request was in an unknown format - accepted media types include: "
    return ApiError(415, "UnsupportedMediaType", message + ", ".join(accepted))


def invalid(kind: str, name: str, problems: Sequence[FieldError]) -> ApiError:
    causes = [
        {"reason": problem.reason, "message": problem.message, "field": problem.path}
        for problem in problems
    ]
    message = f"{kind} {fields.quote(name)} is invalid: {summarize(problems)}"
    return ApiError(422, "Invalid", message, details_of(kind, name) | {"causes": causes})


def summarize(problems: Sequence[FieldError]) -> str:
    """Spells a list of errors on one line, each distinct one once."""
    lines = list(dict.fromkeys(map(str, problems)))
    return lines[0] if len(lines) == 1 else f"[{', '.join(lines)}]"


def internal(why: str) -> ApiError:
    details = {"causes": [{"message": why}]}
    return ApiError(500, "InternalError", f"Internal error occurred: {why}", details)


def unclassified(message: str) -> ApiError:
    """What the real server answers when one of its layers fails with a plain Go error."""
    return ApiError(500, "", message)


def not_modelled(feature: str) -> ApiError:
    """Refuses by name. Not a 5xx, which clients would retry."""
    return bad_request(f"dist-test's fake cluster does not model {feature}; use a real cluster")
