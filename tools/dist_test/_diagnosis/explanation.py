"""Finds why a job came to its verdict."""

import dataclasses
import re

from _dist_test_formats import durations
from dist_test import _values
from dist_test._api import containers, objects
from dist_test._diagnosis import (
    blame,
    endings,
    lookups,
    obstacles,
    placement_rules,
    probes,
    stalls,
    wording,
)
from dist_test._diagnosis.endings import Ruling
from dist_test._diagnosis.job_state import JobState
from dist_test._diagnosis.pod_history import FailureRecord, PodHistory
from dist_test._diagnosis.replicas import ReplicaHistory
from dist_test._log_analysis import lines, victims
from dist_test._values import Verdict

_DEADLINE = re.compile(r"DeadlineExceeded|active longer than|exceeded its active deadline")
_GAVE_UP = re.compile(r"BackoffLimitExceeded|backoff limit|ReachedMaxRestarts")
_COUNTED_FAILURES = re.compile(
    r"replica\(s\) failed|BackoffLimit|backoff limit|FailedJobs|Restarts"
)
# From the most telling. A queue explains its unscheduled pods, and not the other way round.
_PRECEDENCE = ("invalid", "missing_object", "quota", "queued", "suspended", "unschedulable")
_NO_PODS = (
    "It has no pods to examine. If its controller removed them, wait on the job from its start, "
    "which captures their logs; else read the controller's log."
)
_NO_LOG = "It has no log to show. Check its command, and run that by hand."
_MEND_THE_NAME = "If it waits for that name, correct the name or the Service."
_USUAL_LAG = 10
_LONG_SILENCE = 60


@dataclasses.dataclass(frozen=True, kw_only=True)
class Explanation:
    """A ruling with its reasons.

    Attributes:
        why: Follows the ruling's headline and a colon; it may have a second line.
        witness: The pod whose log and events bear on it most.
    """

    ruling: Ruling
    cause: str = ""
    why: str = ""
    advice: tuple[str, ...] = ()
    culprits: blame.Blame | None = None
    witness: PodHistory | None = None

    @property
    def may_be_a_hang(self) -> bool:
        if self.culprits is not None:
            return self.culprits.first is None
        is_going = self.ruling.verdict in (Verdict.TIMED_OUT, Verdict.UNFINISHED)
        return self.cause == "deadline_exceeded" or (is_going and self.ruling.obstacle is None)

    def logs_to_show(self) -> list[blame.Log]:
        """Returns the attempts of which the first with a log is quoted."""
        witness, culprits = self.witness, self.culprits
        if witness is None:
            return []
        if not (culprits and culprits.member and culprits.first):
            return [(witness, witness.at_work)]
        # Of a crash loop that began before we looked, only the last attempts' logs are left.
        failures = dict.fromkeys((culprits.first, *culprits.member.streak[-1:]))
        return [(each.history, each.attempt) for each in failures]


def logs_to_read(state: JobState, ruling: Ruling) -> list[blame.Log]:
    """Returns the logs that `explain` draws on, as far as they have been read."""
    if ruling.companion:
        return logs_to_read(*ruling.companion)
    logs = blame.logs_to_read(state)
    if ruling.verdict is Verdict.SUCCEEDED:
        # For a replica that was restarted, these hold only the log of its failure.
        listed = {pod.uid for pod, attempt in logs if attempt == pod.at_work}
        pods = (member.current for member in state.replicas.in_order("succeeded"))
        last = [(pod, pod.at_work) for pod in pods if pod.at_work and pod.uid not in listed]
        return [*last, *logs]
    return logs


def calls_for_stacks(state: JobState, found: Explanation) -> bool:
    if found.ruling.verdict is Verdict.UNFINISHED:
        return found.may_be_a_hang and _silence(state) >= _USUAL_LAG
    return found.may_be_a_hang and found.ruling.verdict is Verdict.TIMED_OUT


def explain(state: JobState, ruling: Ruling) -> Explanation:
    if ruling.companion is not None:
        companion, found = ruling.companion[0], explain(*ruling.companion)
        relation = "the manifest's other job" if companion.is_peer else "its companion"
        said = f"{relation} {companion.kind_name} {companion.name} {found.ruling.headline}"
        why = ": ".join(filter(None, (said, found.why)))
        return dataclasses.replace(found, ruling=ruling, why=why)
    if ruling.verdict is Verdict.SUCCEEDED or ruling is endings.UNKNOWN:
        return Explanation(ruling=ruling, cause=ruling.cause, advice=(ruling.advice,))
    if ruling.down:
        return _of_replicas_down(state, ruling)
    if ruling.cause == "failed":
        return _of_failure(state, ruling)
    if state.outcome is not None and state.outcome.is_invalid:
        why, fix = state.outcome.message, ("Correct the manifest.",)
        return Explanation(ruling=ruling, cause=ruling.cause, why=why, advice=fix)
    if ruling.cause == "unexpected":
        return Explanation(ruling=ruling, cause=ruling.cause, why=status_of(state))
    if ruling.verdict is Verdict.DELETED:
        names = [member.name for member in state.replicas.in_order("stopped")]
        why = f"{_values.listing(names)} is gone" if state.selection and names else ""
        advice = "Find who deleted it in the audit log; a TTL or a namespace clean-up can, too."
        return Explanation(ruling=ruling, cause=ruling.cause, why=why, advice=(advice,))
    if ruling.obstacle is not None:
        return _of_obstacle(state, ruling, ruling.obstacle)
    if ruling.verdict is Verdict.STUCK and ruling.cause == lookups.CAUSE and state.failed_lookup:
        return _of_lookup(state, ruling, state.failed_lookup)
    return _of_standstill(state, ruling)


def status_of(state: JobState) -> str:
    """Says in a line how an unfinished job stands."""
    tally = ", ".join(f"{count} {state}" for state, count in state.replicas.counts().items())
    if (missing := (state.expected or 0) - len(state.replicas.members)) > 0 and tally:
        tally += f", {missing} not created"
    obstacle = _most_telling(state)
    if obstacle and _is_too_soon_to_tell(state, obstacle):
        return "waiting for its controller"
    if obstacle and not endings.ending(state):
        return "; ".join(filter(None, (tally, _about_subjects(state, obstacle)[0].split("\n")[0])))
    if state.kind.runs_elsewhere(state.job or {}):
        return "MultiKueue runs its pods on another cluster"
    if state.kind.state_field and not endings.ending(state):
        said = f"{state.kind.state_field} is {state.kind.state_of(state.job or {}) or 'not set'}"
        return "; ".join(filter(None, (tally, said)))
    return tally or ("no pods" if endings.ending(state) else "no pods yet")


def _is_too_soon_to_tell(state: JobState, obstacle: obstacles.Obstacle) -> bool:
    return obstacle.cause == "no_operator" and state.now < (obstacle.since or 0) + _USUAL_LAG


def _of_replicas_down(state: JobState, ruling: Ruling) -> Explanation:
    culprits = blame.assign(state, deletions_count=False)
    if culprits is None or not (culprits.followers or culprits.member in ruling.down):
        failed = (blame.of_failure(one, one.failures[-1]) for one in ruling.down if one.failures)
        culprits = next(failed, None)
    if culprits is not None:
        return _of_culprits(state, ruling, culprits)
    pod = ruling.down[0].current
    obstacle = pod.last_obstacle
    assert obstacle is not None  # A replica is down by a failure or by an obstacle.
    why, advice = f"{pod.identity.replica} {obstacle.text}", (obstacle.advice,)
    return Explanation(ruling=ruling, cause=obstacle.cause, why=why, advice=advice, witness=pod)


def _of_failure(state: JobState, ruling: Ruling) -> Explanation:
    failed = (each for each in state.supervisor_outcomes() if each and not each.succeeded)
    outcome = state.outcome or next(failed, None)
    said = ": ".join(filter(None, (outcome.reason, outcome.message))) if outcome else ""
    if _DEADLINE.search(said):
        return _of_deadline(state, state.job or {})
    for part in state.owned.values():
        its = state.kinds.of(part) and state.kind_of(part).terminal_state(part)
        if its and not its.succeeded and _DEADLINE.search(its.reason):
            return _of_deadline(state, part)
    counts = bool(_COUNTED_FAILURES.search(said)) and not state.has_vanished
    culprits = blame.assign(state, deletions_count=counts)
    if gave_up := _GAVE_UP.search(said):
        limit = "maxRestarts" if gave_up[0] == "ReachedMaxRestarts" else "backoff limit"
        ruling = dataclasses.replace(ruling, headline=f"failed at its {limit}")
    said = said.partition("\n")[0].rstrip(": ")  # A controller may append a whole log.
    if culprits is not None:
        found = _of_culprits(state, ruling, culprits)
        is_news = outcome and outcome.message and not (culprits.first or culprits.followers)
        why = f"{found.why}\nIts controller says: {said}" if is_news else found.why
        return dataclasses.replace(found, why=why)
    is_gone = state.sees_pods and not state.replicas.pods
    advice = (_NO_PODS,) if is_gone else ()
    why = said or "its controller gives no reason"
    unstarted = [each.name for each in state.replicas.in_order() if not each.has_run]
    if unstarted and len(unstarted) < len(state.replicas.members):
        why += f"; {_values.listing(unstarted)} had not started"
    ended = (each.current for each in state.replicas.in_order("succeeded"))
    witness = next(ended, None) if state.kind.state_field else None
    return Explanation(ruling=ruling, cause=ruling.cause, why=why, advice=advice, witness=witness)


def _of_deadline(state: JobState, job: _values.Object) -> Explanation:
    """`job` is the job itself, or the part of it whose deadline has passed."""
    limit = state.kind_of(job).policy(job).get("activeDeadlineSeconds")
    whose = f"{objects.title(job)}'s" if objects.uid(job) in state.owned else "its"
    of_what = f"{whose} deadline" + (f" of {durations.text(limit)}" if limit else "")
    ruling = Ruling(Verdict.FAILED, f"failed at {of_what} (DeadlineExceeded)")
    cut_short = [
        each.current for each in state.replicas.in_order() if each.current.state != "succeeded"
    ]
    blocked = next((pod for pod in cut_short if pod.last_obstacle and not pod.attempts), None)
    advice = "Raise activeDeadlineSeconds, or find in the log where it hangs."
    found = Explanation(ruling=ruling, advice=(advice,), witness=_likeliest(state, cut_short))
    if blocked and (obstacle := blocked.last_obstacle):
        why = f"{blocked.identity.replica} {obstacle.text}"
        found = Explanation(ruling=ruling, why=why, advice=(obstacle.advice,), witness=blocked)
    elif culprits := _ongoing_failure(state):
        found = _of_culprits(state, ruling, culprits)
    elif cut_short:
        names = _values.listing([pod.identity.replica for pod in cut_short])
        found = dataclasses.replace(found, why=f"{names} had not finished")
    return dataclasses.replace(found, cause="deadline_exceeded")


def _of_culprits(state: JobState, ruling: Ruling, culprits: blame.Blame) -> Explanation:
    found, member, first = culprits.finding, culprits.member, culprits.first
    teller = culprits.teller[0] if culprits.teller else None
    advice, is_crash_loop = found.advice, False
    if first is not None and not found.account:
        member = member or state.replicas.of(first.history)
        cause, why, advice = _of_first_failure(culprits, member, first)
        is_crash_loop = (
            _is_in_a_loop(culprits, member, first) and ruling.verdict is not Verdict.FAILED
        )
    elif member is None:
        names = _values.listing([each.name for each in found.alike])
        cause, why = found.cause, found.account or f"{names} raised the same error"
    elif found.cause == "absent":
        obstacle = member.current.last_obstacle
        held = f": it {obstacle.text}" if obstacle else ""
        cause, why = found.cause, f"{member.name} had not started when {found.account}{held}"
        advice = obstacle.advice if obstacle else f"See why: it is {member.current.state}."
    else:
        cause, why = found.cause, f"{_title(culprits, member)} {found.account or _aside(culprits)}"
        # A rank that fails in another pod ends its launcher, so that is what restarts.
        is_crash_loop = (
            not found.account
            and ruling.verdict is not Verdict.FAILED
            and any(
                _is_in_a_loop(culprits, state.replicas.of(each.history), each)
                for each in culprits.followers
                if each.history is teller
            )
        )
    if found.quotation and not (first and first.disruption) and cause != "start_error":
        why = f"{wording.sentence(why)}\n{found.quotation}"
    if culprits.relapse:
        past = culprits.relapse.disruption
        what = f"{past.history.identity.replica} {wording.account_of(past).description}"
        why = f"{why if found.quotation else wording.sentence(why)}\n"
        why += wording.sentence(f"The job had restarted after {what}")
    has_log = bool(found.excerpt.strip())
    usual = (
        f"Look for the cause in {teller.identity.replica if teller else 'any'}'s log."
        if has_log
        else _NO_LOG
    )
    if found.error and found.error.traceback and not found.account:
        usual = "Mend the error that the traceback shows."
    limit = "To have the job fail sooner, set runPolicy.backoffLimit or `max_restarts`."
    is_tireless = (
        is_crash_loop and state.kind.reports_running and ruling.verdict is not Verdict.STUCK
    )
    shows_own_log = member is not None and bool(found.account) and bool(member.current.attempts)
    return Explanation(
        ruling=ruling,
        cause="crash_loop" if is_crash_loop else cause,
        why=why,
        advice=(
            advice or usual,
            limit if is_tireless else "",
            ruling.advice if ruling.down else "",
        ),
        culprits=culprits,
        witness=member.current if member and shows_own_log else teller,
    )


def _of_first_failure(
    culprits: blame.Blame, member: ReplicaHistory, first: FailureRecord
) -> tuple[str, str, str]:
    """Returns the cause, the words and the advice for a replica that failed by itself."""
    found, account = culprits.finding, wording.account_of(first)
    streak = culprits.streak_of(member) if first in member.streak else [first]
    streak = culprits.relapse.streak_of(first) if culprits.relapse else streak
    ending = account.description.removesuffix(".") + wording.repetition(streak)
    if (
        len(streak) == 1
        and not culprits.relapse
        and first.attempt
        and _is_in_a_loop(culprits, member, first)
    ):
        ending += f" after restart {first.attempt.number}, in a crash loop (CrashLoopBackOff)"
    if found.culprit is None:
        names = _values.listing([each.name for each in found.alike])
        why = f"{names} have the same error, so the fault is the job's; {member.name} {ending}"
    else:
        why = f"{_title(culprits, member, is_the_nodes=account.node)} {ending}"
        why += _followers(culprits) + _victims_still_running(culprits)
    is_by_log = account.cause in ("exit_code", "signal")
    return account.cause, why, (found.advice if is_by_log else "") or account.advice


def _is_in_a_loop(culprits: blame.Blame, member: ReplicaHistory, first: FailureRecord) -> bool:
    """A loop that began before we looked shows only in the kubelet's count."""
    was_restarted = bool(first.attempt and first.attempt.number)
    was_looping = was_restarted and member.current.detail == "CrashLoopBackOff"
    streak = culprits.streak_of(member)
    return not first.disruption and (was_looping or (first in streak and len(streak) > 1))


def _title(culprits: blame.Blame, member: ReplicaHistory, *, is_the_nodes: bool = False) -> str:
    """Returns such as "worker-1 (rank 3, container pytorch)"."""
    found, first = culprits.finding, culprits.first
    pod, attempt = (first.history, first.attempt) if first else (member.current, None)
    facts = [] if found.rank is None else [f"rank {found.rank}"]
    if first and attempt and not first.disruption:
        facts.append(wording.container_of(attempt))
    title = member.name + f" ({', '.join(facts)})" * bool(facts)
    if found.host:
        return f"{title} on {found.host}"
    is_the_nodes |= found.error is not None and found.error.signature.node
    return f"{title} on node {pod.node}" if is_the_nodes and pod.node else title


def _aside(culprits: blame.Blame) -> str:
    """Says what a culprit did whose container has not failed."""
    found = culprits.finding
    did = "raised an error"
    if found.child_exit and (found.error is None or found.is_of_a_killed_child):
        did = f"had a process that {found.child_exit}"
    if found.culprit and found.teller is found.culprit:
        has_exited = found.culprit.fate == "succeeded"
        did += ", and exited with code 0" if has_exited else ", but had not exited"
    elif culprits.member and len({pod.node for pod in culprits.member.pods}) == 1:
        # Of pods on several nodes, the launcher's log does not say which it means.
        pod = culprits.member.current
        did += f", in pod {pod.name}" + f" on node {pod.node}" * bool(pod.node)
    return did + _followers(culprits) + _victims_still_running(culprits)


def _followers(culprits: blame.Blame) -> str:
    alike = {each.name for each in culprits.finding.alike}
    names_by_likeness: dict[str, list[str]] = {"with the same error": [], "after it": []}
    for name in (failure.history.identity.replica for failure in culprits.followers):
        names_by_likeness["with the same error" if name in alike else "after it"].append(name)
    groups = ((how, names) for how, names in names_by_likeness.items() if names)
    return "".join(f"; {_values.listing(names)} failed {how}" for how, names in groups)


def _victims_still_running(culprits: blame.Blame) -> str:
    """PyTorch takes seconds to exit, so the job often ends before its victims do."""
    names = culprits.running_victims
    return f"; {_values.listing(names)} lost a peer, but had not exited" if names else ""


def _of_obstacle(
    state: JobState,
    ruling: Ruling,
    obstacle: obstacles.Obstacle,
) -> Explanation:
    if obstacle.cause in ("unschedulable", "suspended"):
        obstacle = _most_telling(state) or obstacle
    why, witness, obstacle = _about_subjects(state, obstacle)
    could_pass = obstacle.patience is None or ruling.obstacle is not None
    advice: tuple[str, ...] = (
        obstacle.advice,
        ruling.advice if could_pass and not obstacle.needs_a_change else "",
    )
    for held, _ in state.obstacles.oldest() if obstacle.cause == "queued" else ():
        # A PodGroup only counts the pods that do not fit.
        if held.cause == "unschedulable" and placement_rules.names_a_rule(held.text):
            why = f"{wording.sentence(why)} A pod {held.text}"
            advice = (held.advice, "" if held.needs_a_change else advice[1])
    if obstacle.cause == "sidecar" and (culprits := _ongoing_failure(state)):
        found = _of_culprits(state, ruling, culprits)
        before = found.why if "\n" in found.why else wording.sentence(found.why)
        why, advice = f"{before}\n{wording.sentence(why)}", (*found.advice, obstacle.advice)
        return dataclasses.replace(found, why=why, advice=advice)
    return Explanation(ruling=ruling, cause=obstacle.cause, why=why, advice=advice, witness=witness)


def _of_standstill(state: JobState, ruling: Ruling) -> Explanation:
    """Says what a job was doing when a deadline passed, or is doing now."""
    if ruling.cause != "crash_loop" and (obstacle := _most_telling(state)):
        if ruling is endings.UNFINISHED and _is_too_soon_to_tell(state, obstacle):
            return Explanation(ruling=ruling, why=status_of(state))
        return _of_obstacle(state, ruling, obstacle)
    if culprits := _ongoing_failure(state):
        return _of_culprits(state, ruling, culprits)
    going = state.replicas.in_order("running", "restarting", "starting", "queued")
    return _with_unresolved_name(
        state,
        _of_failing_probes(ruling, going)
        or _of_stacks(state, ruling)
        or _of_the_slowest(state, ruling, going),
    )


def _of_lookup(state: JobState, ruling: Ruling, lookup: lookups.Lookup) -> Explanation:
    """Which of the pods that want the name asked last is chance, so the first is named."""
    asked = filter(None, map(lookups.read, state.events.values()))
    uids = {lookup.pod_uid, *(each.pod_uid for each in asked if each.message == lookup.message)}
    pod = min(filter(None, map(state.replicas.pods.get, uids)), key=lambda each: each.sort_key)
    why = f"{pod.identity.replica} keeps asking for a name in vain: {lookup.message}"
    advice = ("Correct the name or the Service.", ruling.advice)
    return Explanation(ruling=ruling, cause=ruling.cause, why=why, advice=advice, witness=pod)


def _with_unresolved_name(state: JobState, found: Explanation) -> Explanation:
    """A script may wait for a peer's name without a word. Only the embedded cluster tells."""
    asked = filter(None, map(lookups.read, state.events.values()))
    messages = {each.pod_uid: each.message for each in asked}
    pods = (each.current for each in state.replicas.in_order("running", "starting"))
    if (pod := next((each for each in pods if each.uid in messages), None)) is None:
        return found
    said = wording.sentence(f"For {pod.identity.replica}, {messages[pod.uid]}")
    why = f"{wording.sentence(found.why)}\n{said}"
    return dataclasses.replace(found, why=why, advice=(_MEND_THE_NAME, *found.advice))


def _of_the_slowest(state: JobState, ruling: Ruling, going: list[ReplicaHistory]) -> Explanation:
    slowest = [each for each in going if each.current.state in ("starting", "queued")] or going
    alike = [each for each in slowest if each.current.state == slowest[0].current.state]
    if not state.replicas.members and state.selection:
        why, advice = "no pod matches the selector", "Check the selector and the namespace."
    elif not alike:
        why, advice = status_of(state), ruling.advice
    elif looping := _repeating(state, going):
        names = _values.listing([member.name for member in looping])
        why = f"{names} exited with code 0 again and again, under `restartPolicy: Always`"
        advice = "Set restartPolicy to OnFailure or Never, so that a replica can finish."
        return Explanation(
            ruling=ruling, cause=ruling.cause, why=why, advice=(advice,), witness=looping[0].current
        )
    else:
        pod, names = alike[0].current, _values.listing([member.name for member in alike])
        detail = f" ({pod.detail})" if pod.detail else ""
        why = f"{names} {'is' if len(alike) == 1 else 'are'} still {pod.state}{detail}"
        why += f"; in all, {status_of(state)}" if len(alike) < (state.expected or 0) else ""
        advice = ruling.advice
        if _is_stalled(state, ruling):
            why += f", and silent for {durations.text(int(_silence(state)))}"
            has_stacks = any(each.frames for each in state.stacks)
            advice = (
                f"{stalls.ADVICE if has_stacks else victims.HANG_ADVICE} {ruling.advice}".strip()
            )
    policy = state.kind.policy(state.job or {})
    began = objects.moment(state.job, "status", "startTime") or state.now
    if (
        0
        < (limit := objects.number(policy, "activeDeadlineSeconds", default=0))
        < state.now - began - _LONG_SILENCE
    ):
        why += f". Its controller has overlooked its deadline of {durations.text(limit)}"
    witness = _likeliest(state, [member.current for member in alike])
    return Explanation(
        ruling=ruling, cause=ruling.cause, why=why, advice=(advice,), witness=witness
    )


def _silence(state: JobState) -> float:
    going = state.replicas.in_order("running", "restarting", "starting", "queued")
    times = (each.current.output[1] if each.current.output else state.now for each in going)
    return state.now - max(times, default=state.now)


def _is_stalled(state: JobState, ruling: Ruling) -> bool:
    return ruling.cause == "stall_timeout" or _silence(state) >= _LONG_SILENCE


def _of_stacks(state: JobState, ruling: Ruling) -> Explanation | None:
    """The stacks of a job that still writes are a matter of chance."""
    is_stalled = _is_stalled(state, ruling)
    if state.replicas.count("starting", "queued", "restarting"):
        return None
    if not (is_stalled or _silence(state) >= _USUAL_LAG):
        return None
    if (culprits := stalls.account(state, is_stalled=is_stalled)) is None:
        return None
    running = [each.current for each in state.replicas.in_order("running")]
    odd = [state.replicas.members[each.name].current for each in culprits.finding.suspects]
    why = culprits.finding.account
    if left := [each.name for each in state.replicas.in_order("succeeded")]:
        why += f"; {_values.listing(left)} had exited with code 0"
    return Explanation(
        ruling=ruling,
        cause=ruling.cause,
        why=why,
        advice=(f"{culprits.finding.advice} {ruling.advice}".strip(),),
        culprits=culprits,
        witness=culprits.member.current if culprits.member else _likeliest(state, odd or running),
    )


def _of_failing_probes(ruling: Ruling, going: list[ReplicaHistory]) -> Explanation | None:
    found = [(each.current, each.current.probes.ongoing(each.current.pod)) for each in going]
    unready = [(pod, complaint) for pod, complaint in found if complaint]
    if not unready:
        return None
    (pod, complaint), *others = unready
    why = f"{pod.identity.replica} (container {complaint.container}) is not ready"
    why += f": {lines.quote(complaint.message)}"
    if names := [other.identity.replica for other, _ in others]:
        why = f"{wording.sentence(why)}\nThe same holds for {_values.listing(names)}."
    advice = (probes.advice(complaint, pod.pod), ruling.advice)
    return Explanation(ruling=ruling, cause=ruling.cause, why=why, advice=advice, witness=pod)


def _repeating(state: JobState, going: list[ReplicaHistory]) -> list[ReplicaHistory]:
    """Returns the replicas that decide the job, if all have done their work and cannot end."""
    deciding = [each for each in going if each.current.identity.role == state.leader] or going
    at_work = {pod.uid for pod, _ in state.at_work()}
    cannot_end = all(
        pod.repeated_run and containers.always_restart(pod.pod) and pod.uid not in at_work
        for pod in (each.current for each in deciding)
    )
    return deciding if cannot_end else []


def _ongoing_failure(state: JobState) -> blame.Blame | None:
    """Returns what ails a job that goes on, unless it seems to have got over that."""
    culprits = blame.assign(state, deletions_count=False)
    if culprits is None:
        return None
    failures = [culprits.first] if culprits.first else culprits.followers
    if culprits.first and culprits.first.disruption:
        failures = [culprits.first, *culprits.followers]
    for member in (state.replicas.of(failure.history) for failure in failures):
        is_looping = member.may_be_looping(state.now)
        if member.is_down or (is_looping and member.current.state != "succeeded"):
            return culprits
    # An error that a running replica has only just written may yet be survived.
    outputs = (each.current.output for each in state.replicas.in_order("running"))
    is_stalled = any(output and state.now - output[1] >= _USUAL_LAG for output in outputs)
    is_retrying = culprits.finding.cause == "unresolved_name"
    return culprits if not failures and (is_stalled or is_retrying) else None


def _likeliest(state: JobState, pods: list[PodHistory]) -> PodHistory | None:
    deciding = (pod for pod in pods if pod.identity.role == state.leader)
    return next(deciding, pods[0] if pods else None)


def _most_telling(state: JobState) -> obstacles.Obstacle | None:
    def rank(obstacle: obstacles.Obstacle) -> tuple[object, ...]:
        place = _PRECEDENCE.index(obstacle.cause) if obstacle.cause in _PRECEDENCE else 99
        return obstacle.verdict is Verdict.TIMED_OUT, place, obstacle.cause, obstacle.text

    is_queued = state.phase == "queued"
    present = (
        each for each in state.obstacles.by_subject.values() if is_queued or each.cause != "queued"
    )
    return min(present, key=rank, default=None)


def _about_subjects(
    state: JobState, like: obstacles.Obstacle
) -> tuple[str, PodHistory | None, obstacles.Obstacle]:
    """Words an obstacle for the first of those that meet it, and returns that pod's own."""
    pods = state.replicas.pods

    def place(uid: str) -> tuple[str, int, str]:
        return pods[uid].sort_key if uid in pods else ("", 0, state.subject_name(uid))

    first, *others = sorted(state.obstacles.subjects_like(like), key=place)
    obstacle = state.obstacles.by_subject[first]
    text = f"{state.subject_name(first) or 'it'} {obstacle.text}"
    if names := list(filter(None, map(state.subject_name, others))):
        text = f"{wording.sentence(text)}\nThe same holds for {_values.listing(names)}."
    return text, pods.get(first), obstacle
