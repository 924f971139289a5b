"""Decides which requests meet which of the injected faults."""

import dataclasses
import fnmatch
import http
from collections.abc import Sequence

from fake_apiserver._machinery import errors
from fake_apiserver._scenario import faults
from fake_apiserver._scenario.faults import ApiFault
from fake_apiserver._server.calls import Call

_REASONS = {422: "Invalid", 429: "TooManyRequests", 500: "InternalError", 504: "Timeout"}
_WRITES = ("create", "update", "patch", "delete", "deletecollection")
_STREAM_EFFECTS = (*faults.WATCH_EFFECTS, "cut_log")


@dataclasses.dataclass(slots=True, eq=False)
class _Armed:
    fault: ApiFault
    matched: int = 0
    has_struck: bool = False

    def note_strike(self) -> None:
        self.has_struck = True


class FaultPlan:
    def __init__(self) -> None:
        self._injected: list[_Armed] = []
        self._armed: list[_Armed] = []  # Those with turns left.

    @property
    def unmatched(self) -> Sequence[ApiFault]:
        """The faults that have hit nothing, perhaps for a typo."""
        return [armed.fault for armed in self._injected if not armed.has_struck]

    @property
    def may_hit_the_operator(self) -> bool:
        return any(armed.fault.clients == "all" for armed in self._armed)

    def add(self, fault: ApiFault) -> None:
        self._injected.append(armed := _Armed(fault))
        self._armed.append(armed)

    def draw(self, call: Call, *, from_user: bool) -> ApiFault | None:
        """Returns the first fault whose turn it is. Later ones do not count this request."""
        for armed in self._armed:
            fault = armed.fault
            if (from_user or fault.clients == "all") and _selects(fault, call):
                armed.matched += 1
                hits = armed.matched - fault.skip
                if hits > 0:
                    if hits == fault.times:
                        self._armed.remove(armed)
                    if fault.effect in _STREAM_EFFECTS:  # The stream may be refused, or end first.
                        call.note_strike = armed.note_strike
                    else:
                        armed.note_strike()
                    return fault
        return None


def refusal_of(fault: ApiFault) -> errors.ApiError | None:
    """Returns the answer that takes the place of the request, for the effects that have one."""
    match fault.effect:
        case "expired_token":
            return errors.unauthorized()
        case "throttle":
            details = {"retryAfterSeconds": fault.retry_after}
            message = "Too many requests, please try again later."
            return errors.ApiError(429, _REASONS[429], message, details)
        case "error":
            phrases = {status.value: status.phrase for status in http.HTTPStatus}
            reason = _REASONS.get(fault.code) or phrases.get(fault.code, "").replace(" ", "")
            return errors.ApiError(fault.code, reason, "a fault injected by dist-test")
    return None


def _selects(fault: ApiFault, call: Call) -> bool:
    route = call.route
    if route is None:
        return False
    if fault.effect in faults.WATCH_EFFECTS and call.verb != "watch":
        return False
    if fault.effect == "cut_log" and route.resource != "pods/log":
        return False
    if fault.effect == "lost_reply" and fault.verb is None and call.verb not in _WRITES:
        return False
    short = f"{route.plural}/{route.subresource}" if route.subresource else route.plural
    return (
        fault.verb in (None, call.verb)
        and fault.resource in (None, route.resource, short)
        and fault.namespace in (None, route.namespace)
        and (fault.name is None or fnmatch.fnmatchcase(route.name, fault.name))
    )
