"""Refusals in the shape that a validating webhook gives them."""

from collections.abc import Sequence

from fake_apiserver._machinery import errors
from fake_apiserver._machinery.fields import FieldError


def denial(webhook: str, problems: Sequence[FieldError]) -> errors.ApiError:
    message = f'admission webhook "{webhook}" denied the request: {errors.summarize(problems)}'
    return errors.ApiError(403, "Forbidden", message)
