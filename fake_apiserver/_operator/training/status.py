"""A job's status, while one pass revises it."""

from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import conditions, plans
from fake_apiserver._operator.training.model import Job

_DISPLACES = {"Running": "Restarting", "Restarting": "Running"}


class Status:
    def __init__(self, job: Job, now: float) -> None:
        self._kind = job.kind.name
        self.timestamp = objects.format_time(now)
        self.fields: Object = objects.clone(job.obj.get("status", {}))
        self.events: list[plans.Event] = []

    @property
    def is_finished(self) -> bool:
        return self.holds("Succeeded") or self.holds("Failed")

    def holds(self, condition_type: str) -> bool:
        return conditions.holds(self.fields, condition_type)

    def set(self, condition_type: str, message: str, *, holds: bool = True, why: str = "") -> bool:
        """Makes a condition the last one, unless it says the same already. Tells if it did."""
        verdict, reason = str(holds), self._kind + (why or condition_type)
        old = conditions.find(self.fields, condition_type)
        if old and (old["status"], old.get("reason")) == (verdict, reason):
            return False
        new = {"type": condition_type, "status": verdict, "reason": reason, "message": message}
        new["lastUpdateTime"] = new["lastTransitionTime"] = self.timestamp
        if old and old["status"] == verdict:
            new["lastTransitionTime"] = old.get("lastTransitionTime", self.timestamp)
        dropped = (condition_type, _DISPLACES.get(condition_type))
        kept = [c for c in self.fields.get("conditions", ()) if c["type"] not in dropped]
        self.fields["conditions"] = [*kept, new]
        return True

    def announce(
        self, condition_type: str, message: str, *, holds: bool = True, why: str = ""
    ) -> None:
        """Sets a condition, with an Event if that changes it."""
        if self.set(condition_type, message, holds=holds, why=why):
            reason = self._kind + (why or condition_type)
            self.events.append(plans.Event(reason, message, condition_type == "Restarting"))

    def finish(
        self, condition_type: str, message: str, *, why: str = "", warning: bool = False
    ) -> None:
        if running := conditions.find(self.fields, "Running"):
            running["status"] = "False"
        self.set(condition_type, message, why=why)
        self.fields["completionTime"] = self.timestamp
        self.events.append(plans.Event(self._kind + condition_type, message, warning))
