"""Chooses the faults to try, from what a launcher did when it met none."""

import bisect
import collections
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

from _dist_test_formats import durations
from dist_test._api import objects
from dist_test._explore import history, launches
from dist_test._explore.faults import Fault
from dist_test._explore.launches import Launch, LaunchedJob
from dist_test._values import Object

_T = TypeVar("_T")

_MOST_POINTS = 6  # Of one verb and resource.
_MOST_ALIKE_JOBS = 3
_MOST_ROLES = 3
# Longer than most clients' timeouts, and shorter than the API server's own.
_DELAY = "45s"
# By their user agents. A subprocess would have to sit out that delay in real time.
_REAL_TIME_CLIENTS = ("kubectl", "Helm")
_LONG_WAIT = "20m"
_API_WORDS = {
    "error": "gets a 503",
    "lost_reply": "loses its reply",
    "throttle": "gets a 429",
    "expired_token": "gets a 401",
    "latency": f"takes {_DELAY}",
    "drop_watch": "breaks",
    "expire_watch": "expires with 410",
    "silent_watch": "goes silent",
    "cut_log": "is cut off",
}
_API_SETTINGS: dict[str, Object] = {
    "error": {"code": 503},
    "latency": {"delay": _DELAY, "real_time": False},
}
_WATCH_EFFECTS = ("drop_watch", "expire_watch", "silent_watch")
# By the name of the fault: its outcome, and what that does to a replica.
_DISRUPTIONS: dict[str, tuple[Object, str]] = {
    "crash": ({"exit": 1}, "crashes"),
    "oom_kill": ({"oom_kill": True}, "is OOM-killed"),
    "evict": ({"evict": "memory"}, "is evicted"),
    "preempt": ({"preempt": True}, "is preempted"),
    "lose_node": ({"lose_node": True}, "loses its node"),
}


def singles(usual: Launch, run_time: float, *, times: int, has_rules: bool) -> list[Fault]:
    """Returns the faults to try one at a time, the plainest first.

    Args:
        times: How many requests in a row an API fault hits.
        has_rules: The user's scenario has rules, which those of the faults must outrank.
    """
    found: list[Fault] = []
    for job in _distinct_jobs(usual):
        for number, pod in enumerate(_distinct_pods(job)):
            fates = _Fates(usual, job, pod, has_rules=has_rules)
            found += fates.of_replica(run_time / 2, is_first=number == 0)
        found += _fates_of_job(usual, job, run_time / 2)
    for positions in _points(usual):
        for position in positions:
            found += _api_faults(usual, position, times, is_first=position == positions[0])
    return found


def pairs(
    usual: Launch, survived: Sequence[tuple[Fault, Launch]], *, times: int, seed: int
) -> Iterator[tuple[Fault, Fault]]:
    """Yields pairs whose first fault broke no rule alone.

    Three in four hit a request that only the first fault brings about, such as a retry or a
    clean-up, since no single fault reaches that code.
    """
    rng = random.Random(seed)
    chains: dict[object, list[tuple[Fault, Fault]]] = collections.defaultdict(list)
    for first, launch in survived:
        for position in _new_points(usual, launch):
            for second in _api_faults(launch, position, times, is_first=False):
                chains[first.family, second.description].append((first, second))
    for alike in chains.values():
        rng.shuffle(alike)
    turns = itertools.zip_longest(*rng.sample(list(chains.values()), len(chains)))
    chained = (pair for turn in turns for pair in turn if pair)
    alone = [fault for fault, _ in survived]
    crossed = [
        (first, second)
        for first, second in itertools.combinations(alone, 2)
        if "faults" in second.scenario and first.family != second.family
    ]
    rng.shuffle(crossed)
    others = iter(crossed)
    while batch := [*itertools.islice(chained, 3), *itertools.islice(others, 1)]:
        yield from batch


def _ends(items: Sequence[_T], most: int) -> list[_T]:
    return list(items) if len(items) <= most else [*items[: most - 1], items[-1]]


def _positions(launch: Launch) -> dict[tuple[str, str], list[int]]:
    found = collections.defaultdict(list)
    for position, request in enumerate(launch.requests):
        found[request.verb, request.resource].append(position)
    return found


def _points(launch: Launch) -> Iterator[list[int]]:
    """Yields for each verb and resource the requests to hit.

    Of a loop, those are the second, the last, and the first after each turn in a job's life.
    """
    moments = (at for job in launch.jobs for at in (job.created_at, job.started_at, job.ended_at))
    turns = sorted(at for at in moments if at is not None)
    for (verb, _), positions in _positions(launch).items():
        firsts: dict[object, int] = {}
        for position in positions:
            request = launch.requests[position]
            phase = bisect.bisect(turns, request.time) if verb in launches.READS else position
            firsts.setdefault((request.name, phase), position)
        yield _ends(sorted({*firsts.values(), *positions[:2], positions[-1]}), _MOST_POINTS)


def _new_points(usual: Launch, launch: Launch) -> Iterator[int]:
    known = _positions(usual)
    for key, positions in _positions(launch).items():
        count = len(known.get(key, ()))
        if len(positions) > count and (not count or key[0] not in ("get", "list")):
            yield positions[count]


def _api_faults(launch: Launch, position: int, times: int, *, is_first: bool) -> Iterator[Fault]:
    request = launch.requests[position]
    verb, resource = request.verb, request.resource
    earlier = [r for r in launch.requests[:position] if (r.verb, r.resource) == (verb, resource)]
    skip = sum(not each.fault for each in earlier)  # A fault does not count another's requests.
    is_read = verb in launches.READS
    effects: list[tuple[str, Object]] = [("error", {})]
    effects += [("lost_reply", {})] if is_first or not is_read else []
    effects += [(each, {}) for each in ("throttle", "expired_token") if is_first]
    if is_first and not request.user_agent.startswith(_REAL_TIME_CLIENTS):
        effects.append(("latency", {}))
    if verb == "watch":
        counts = [{}, {"after_events": 1}] if is_first else [{}]
        effects += itertools.product(_WATCH_EFFECTS, counts)
    elif resource == "pods/log":
        effects.append(("cut_log", {}))
    for effect, extra in effects:
        entry: Object = {"effect": effect, "verb": verb, "resource": resource}
        entry |= _API_SETTINGS.get(effect, {}) | extra
        entry |= ({"skip": skip} if skip else {}) | ({"times": times} if times > 1 else {})
        words = f"the {_ordinal(len(earlier) + 1)} `{request}` {_API_WORDS[effect]}"
        words += " after an event" if extra else ""
        words += f", {times} times in a row" if times > 1 else ""
        yield Fault(effect, words, "read" if is_read else verb, {"faults": [entry]})


def _ordinal(number: int) -> str:
    suffixes = {} if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def _distinct_jobs(launch: Launch) -> list[LaunchedJob]:
    alike = collections.defaultdict(list)
    for job in launch.jobs:
        alike[job.work].append(job)
    return [job for jobs in alike.values() for job in _ends(jobs, _MOST_ALIKE_JOBS)]


def _distinct_pods(job: LaunchedJob) -> list[launches.Pod]:
    by_role: dict[str | None, launches.Pod] = {}
    for pod in job.pods:
        by_role.setdefault(pod.role, pod)
    return _ends(list(by_role.values()), _MOST_ROLES)


def _title(launch: Launch, job: LaunchedJob) -> str:
    """Names a job in words that hold in every run, as its own name may not."""
    alike = [each for each in launch.jobs if each.kind == job.kind]
    return f"the {_ordinal(alike.index(job) + 1)} {job.kind}" if alike[1:] else f"the {job.kind}"


class _Fates:
    """Picks a pod by its place and its turn, so that random names do not matter."""

    def __init__(
        self, launch: Launch, job: LaunchedJob, pod: launches.Pod, *, has_rules: bool
    ) -> None:
        place = {"role": pod.role, "index": pod.index}
        place = {key: value for key, value in place.items() if value is not None}
        self._earlier = sum(
            other.number < pod.number and all(getattr(other, k) == v for k, v in place.items())
            for each in launch.jobs
            for other in each.pods
        )
        wildcards = dict.fromkeys(("job", "name", "namespace"), "*") if has_rules else {}
        self._selectors = place | wildcards
        self._who = _title(launch, job)
        if job.kind != "Pod":
            replica = "-".join(map(str, place.values())) if pod.role else "a pod"
            self._who = f"{replica} of {self._who}"

    def of_replica(self, midway: float, *, is_first: bool) -> Iterator[Fault]:
        after = durations.text(midway)
        for name, (outcome, words) in _DISRUPTIONS.items():
            yield self._fault(name, f"{words} after {after}", outcome | {"after": after}, times=1)
        # A job that restarts its pods fails only if they keep failing.
        yield self._fault("crash", "crashes every time", {"exit": 1, "after": after})
        if is_first:
            for name, (outcome, words) in _DISRUPTIONS.items():
                yield self._fault(name, f"{words} as it starts", outcome | {"after": 0}, times=1)
            yield self._fault("reject", "is rejected by its node", {"reject": True}, times=1)
            throttled = {"pull_error": "throttled"}
            yield self._fault("bad_image", "fails 3 pulls of its image", throttled, times=3)
            slow = {"slow_pull": _LONG_WAIT}
            yield self._fault("slow_pull", f"pulls its image for {_LONG_WAIT}", slow, times=1)
        yield self._fault("hang", "hangs", {"hang": True}, times=1)
        yield self._fault("bad_image", "has no such image", {"pull_error": "not_found"})

    def _fault(self, name: str, words: str, outcome: Object, *, times: int = 0) -> Fault:
        outcome = outcome | ({"times": times} if times else {})
        script = [{"run": True, "times": self._earlier}, outcome] if self._earlier else outcome
        # So that a retry in a new job is spared.
        count = {"count_by": "rule"} if times or self._earlier else {}
        rule = self._selectors | count | {"outcome": script}
        return Fault(name, f"{self._who} {words}", "job", {"rules": [rule]})


def _fates_of_job(launch: Launch, job: LaunchedJob, midway: float) -> Iterator[Fault]:
    title = _title(launch, job)
    earlier = [each.resource for each in launch.jobs[: launch.jobs.index(job)]].count(job.resource)
    if job.resource == "pods" and job.pods:
        earlier = job.pods[0].number  # The pods of other jobs count too.

    def deletion(words: str, after: float, **more: object) -> Fault:
        entry: Object = {"resource": job.resource, "after": round(after, 1)}
        entry |= {"skip": earlier} if earlier else {}
        scenario = {"deletions": [entry], **more}
        return Fault("deletion", f"someone deletes {title} {words}", "job", scenario)

    if job.started_at is not None:
        yield deletion("as it runs", job.started_at - job.created_at + midway)
    yield deletion("at once", 0)
    if job.outcome == "succeeded" and job.ended_at is not None and job.deleted_at != job.ended_at:
        yield deletion("right after its success", job.ended_at - job.created_at + 0.1)
    if job.pods:
        start: Object = {"skip": job.pods[0].number} if job.pods[0].number else {}
        passing = [start | {"lasts": _LONG_WAIT}]
        words = f"there is no room for {title}"
        yield Fault("no_room", f"{words} for {_LONG_WAIT}", "job", {"shortages": passing})
        yield Fault("no_room", f"{words}, ever", "job", {"shortages": [start]})
        yield deletion("as it waits for room", midway, shortages=passing)
    if queue := objects.labels(job.manifest).get(history.QUEUE_LABEL):
        after = durations.text(midway)
        for words, script in (
            (f"preempts {title} after {after}", {"preempt_after": after}),
            (f"holds {title} for {_LONG_WAIT}", {"full_for": _LONG_WAIT}),
        ):
            scenario = {"queues": [{"name": queue, **script}]}
            yield Fault("queue", f"its queue {words}", "job", scenario)
