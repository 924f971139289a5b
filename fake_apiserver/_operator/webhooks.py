"""How an invalid object is reported: by a webhook's refusal, or else by an Event."""

from collections.abc import Sequence

from fake_apiserver._machinery import errors, fields
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._operator import plans


def deny_if_any(webhook: str, problems: Sequence[FieldError]) -> None:
    if problems:
        message = f'admission webhook "{webhook}" denied the request: {errors.summarize(problems)}'
        raise errors.ApiError(403, "Forbidden", message)


def failed_validation(kind: str, problems: Sequence[FieldError]) -> plans.Plan:
    """Returns all that is done about an invalid object that was stored nevertheless."""
    message = f"{kind} failed validation because {errors.summarize(problems)}"
    event = plans.Event(f"{kind}FailedValidation", message, warning=True, once_per=message)
    return plans.Plan(events=[event])


def not_modelled(path: str, feature: str) -> FieldError:
    return fields.forbidden(path, f"dist-test's operator does not model {feature}")
