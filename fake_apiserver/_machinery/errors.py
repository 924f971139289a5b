"""Refusals, in the shape of the API's Status object."""

from fake_apiserver._machinery.objects import Object


class ApiError(Exception):
    def __init__(self, code: int, reason: str, message: str, details: Object | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.message = message
        self.details = details


def bad_request(message: str) -> ApiError:
    return ApiError(400, "BadRequest", message)
