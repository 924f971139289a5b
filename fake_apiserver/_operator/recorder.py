"""Posts Events, without repeats and without floods."""

import collections
import dataclasses
import logging

from fake_apiserver._job_framework import decisions, resources
from fake_apiserver._machinery import clock as clocks
from fake_apiserver._machinery import errors, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import client as clients

_logger = logging.getLogger(__name__)

# client-go's limits. It counts all reasons together, so a large job loses its last word.
_BURST = 25
_SECONDS_PER_EVENT = 300
_REMEMBERED_PER_OBJECT = 20_000
# The cluster numbers its own Events from the same instant on, and the names must not clash.
_SERIAL_OFFSET = 500_000


@dataclasses.dataclass
class _History:
    """What has been said about one object."""

    states: set[tuple[str, str]] = dataclasses.field(default_factory=set)
    posted: dict[tuple[str, str], tuple[str, int]] = dataclasses.field(default_factory=dict)
    # By reason: the time at which its allowance is whole again.
    replenished_at: dict[str, float] = dataclasses.field(default_factory=dict)

    def admits(self, event: decisions.JobEvent, now: float) -> bool:
        if len(self.states) + len(self.posted) > _REMEMBERED_PER_OBJECT:
            self.states.clear()
            self.posted.clear()
        if event.once_per is not None:
            if (event.reason, event.once_per) in self.states:
                return False
            self.states.add((event.reason, event.once_per))
        debt = max(0.0, self.replenished_at.get(event.reason, now) - now) + _SECONDS_PER_EVENT
        if debt > _BURST * _SECONDS_PER_EVENT:
            return False
        self.replenished_at[event.reason] = now + debt
        return True


class Recorder:
    def __init__(self, client: clients.Client, clock: clocks.Clock) -> None:
        self._client = client
        self._clock = clock
        self._histories: dict[str, _History] = collections.defaultdict(_History)
        self._last_serial = 0

    def forget(self, about: Object) -> None:
        self._histories.pop(about["metadata"]["uid"], None)

    async def record(self, about: Object, source: str, event: decisions.JobEvent) -> None:
        """Posts an Event or counts a repeat. One that is refused is lost, as upstream's are."""
        now = self._clock.now()
        history = self._histories[about["metadata"]["uid"]]
        if not history.admits(event, now) or self._client.record_directly(about, source, event):
            return
        namespace = about["metadata"]["namespace"]
        name, count = history.posted.pop((event.reason, event.message), ("", 0))
        try:
            if count:
                repeat = {"count": count + 1, "lastTimestamp": objects.format_time(now)}
                await self._client.request("PATCH", resources.EVENTS.path(namespace, name), repeat)
            else:
                name = self._new_name(about, now)
                body = _body(name, about, source, event, objects.format_time(now))
                await self._client.request("POST", resources.EVENTS.path(namespace), body)
        except errors.ApiError as refusal:
            _logger.debug("An Event was refused: %s", refusal)
            if count and refusal.code == 404:  # It has expired.
                await self.record(about, source, dataclasses.replace(event, once_per=None))
        else:
            history.posted[event.reason, event.message] = name, count + 1

    def _new_name(self, about: Object, now: float) -> str:
        # Names sort by time, also while simulated time stands still.
        self._last_serial = max(self._last_serial + 1, int(now * 1e9) + _SERIAL_OFFSET)
        return f"{about['metadata']['name'][:236].rstrip('.-')}.{self._last_serial:x}"


def _body(
    name: str, about: Object, source: str, event: decisions.JobEvent, timestamp: str
) -> Object:
    metadata = about["metadata"]
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": metadata["namespace"]},
        "involvedObject": {
            "apiVersion": about["apiVersion"],
            "kind": about["kind"],
            **{key: metadata[key] for key in ("namespace", "name", "uid", "resourceVersion")},
        },
        "type": "Warning" if event.warning else "Normal",
        "reason": event.reason,
        "message": event.message,
        "source": {"component": source},
        "reportingComponent": source,
        "firstTimestamp": timestamp,
        "lastTimestamp": timestamp,
        "count": 1,
    }
