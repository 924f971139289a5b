"""The pulls of one container's image, which go as a scenario's outcomes say."""

from collections.abc import Callable
from typing import Protocol

from _dist_test_formats import durations
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import back_off, images
from fake_apiserver._scenario import outcomes


class Subject(Protocol):
    """The container whose image it is."""

    spec: Object
    waiting: tuple[str, str] | None

    def record(self, reason: str, message: str, *, warning: bool = False) -> None: ...


class Puller:
    def __init__(self, container: Subject, now: Callable[[], float]) -> None:
        self._container = container
        self._record = container.record
        self._now = now
        self._back_off = 0.0
        self._has_pulled = False

    def pull(self, outcome: outcomes.Outcome) -> back_off.Pause | None:
        """Returns None if the image is there, and the outcome is left for the container's start."""
        spec = self._container.spec
        image, policy = spec.get("image", ""), spec.get("imagePullPolicy")
        if isinstance(outcome, outcomes.PullError) and policy == "Never":
            return self._miss(image)
        if isinstance(outcome, outcomes.PullError):
            self._begin(image)
            return self._fail(image, images.pull_error(image, outcome))
        if isinstance(outcome, outcomes.SlowPull):
            self._begin(image)
            takes = durations.parse(outcome.takes)
            self._container.waiting = None
            return back_off.Pause(self._now() + takes, lambda: self._end(image, takes))
        if not self._has_pulled and (self._back_off or policy == "Always"):
            self._begin(image)
            self._end(image, 0)
        elif not self._has_pulled:
            self._record("Pulled", f'Container image "{image}" already present on machine')
        self._has_pulled = False
        return None

    def _begin(self, image: str) -> None:
        self._record("Pulling", f'Pulling image "{image}"')

    def _end(self, image: str, took: float) -> None:
        self._has_pulled, self._back_off = True, 0.0
        time = back_off.go_duration(took)
        self._record(
            "Pulled", f'Successfully pulled image "{image}" in {time} ({time} including waiting)'
        )

    def _fail(self, image: str, error: str) -> back_off.Pause:
        self._record("Failed", f'Failed to pull image "{image}": {error}', warning=True)
        self._wait("ErrImagePull", error)
        self._has_pulled, self._back_off = False, back_off.doubled(self._back_off)

        def show() -> None:
            message = f'Back-off pulling image "{image}"'
            self._record("BackOff", message)
            self._wait("ImagePullBackOff", f"{message}: ErrImagePull: {error}")

        return back_off.sit_out(self._now(), self._back_off, show)

    def _miss(self, image: str) -> back_off.Pause:
        message = f'Container image "{image}" is not present with pull policy of Never'
        self._record("ErrImageNeverPull", message, warning=True)
        self._wait("ErrImageNeverPull", message)
        self._back_off = back_off.doubled(self._back_off)
        return back_off.Pause(self._now() + self._back_off)

    def _wait(self, reason: str, message: str) -> None:
        self._record("Failed", f"Error: {reason}", warning=True)
        self._container.waiting = (reason, message)
