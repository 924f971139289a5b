"""Reads a scenario's rules, and the outcomes of a pod's annotation."""

import dataclasses
from collections.abc import Mapping, Sequence

from _dist_test_formats import documents, errors, records
from _dist_test_formats.documents import Node
from fake_apiserver._scenario import container_rules, outcomes, readers, resource_bounds

# To take it for 0 would turn a failure into a pass.
_NO_EXIT_CODE = "it has no value; give an exit code, as in `exit: 1`"
# Each outcome's key, and the field that a scalar after that key sets: `exit: 3`.
_OUTCOMES: Mapping[str, tuple[type[outcomes.Outcome], str | None]] = {
    "exit": (outcomes.Exit, "code"),
    "hang": (outcomes.Hang, None),
    "run": (outcomes.Run, None),
    "kill": (outcomes.Kill, "signal"),
    "oom_kill": (outcomes.OOMKill, None),
    "evict": (outcomes.Evict, "resource"),
    "preempt": (outcomes.Preempt, None),
    "lose_node": (outcomes.LoseNode, None),
    "pull_error": (outcomes.PullError, "cause"),
    "slow_pull": (outcomes.SlowPull, "takes"),
    "slow_start": (outcomes.SlowStart, "takes"),
    "fail_probe": (outcomes.FailProbe, "probe"),
    "reject": (outcomes.Reject, "message"),
}


def parse_annotation(
    text: str, source: str, containers: Sequence[str]
) -> dict[str, Sequence[outcomes.Outcome]]:
    """Reads a mapping of container names to outcomes, or raises `FormatError`."""
    root = documents.only(documents.parse(text, source), source)
    return {
        name: readers.build(
            container_rules.Rule, node, {"outcome": node}, {"outcome": _outcomes}
        )._outcomes
        for name, node in records.entries(root, containers).items()
    }


def read(node: Node) -> container_rules.Rule:
    texts = dict.fromkeys((*container_rules.TEXT_SELECTORS, "count_by"), readers.text)
    by_key = {
        "outcome": _outcomes,
        "index": readers.of_type(int),
        "labels": readers.texts,
        "init": readers.of_type(bool),
        "limits": _bounds,
        "requests": _bounds,
    }
    children = records.entries(node, [*texts, *by_key])
    for child in children.values():
        if child.value is None:  # Dropping a selector would widen the rule without a word.
            raise child.error("it has no value")
    return readers.build(container_rules.Rule, node, children, texts | by_key)


def _bounds(node: Node) -> resource_bounds.Bounds:
    bounds = readers.texts(node)
    if not bounds:
        raise node.error('it is empty; give a bound, as in `memory: "<8Gi"`')
    for resource, child in records.entries(node).items():
        try:
            resource_bounds.check(resource, bounds[resource])
        except ValueError as error:
            raise child.error(str(error)) from None
    return bounds


def _outcomes(node: Node) -> tuple[outcomes.Outcome, ...]:
    return readers.list_of(_outcome)(node)


def _outcome(node: Node) -> outcomes.Outcome:
    """Reads `hang`, `{exit: 3, after: 1m}` or `{evict: {after: 1m}}`."""
    if not isinstance(node.value, dict):
        word = readers.text(node)
        if word not in _OUTCOMES:
            raise node.error(f"{word!r} is no outcome; {errors.suggestion(word, _OUTCOMES)}")
        if word == "exit":
            raise node.error(_NO_EXIT_CODE)
        return readers.build(_OUTCOMES[word][0], node, {}, {})
    by_key = _option_readers()
    children = records.entries(node, [*_OUTCOMES, *by_key])
    words = [key for key in children if key in _OUTCOMES]
    if not words:
        raise node.error(f"say what happens, with one of: {', '.join(_OUTCOMES)}")
    if len(words) > 1:
        raise node.error(f"{' and '.join(words)} are separate outcomes; list one for each attempt")
    shape, first_field = _OUTCOMES[words[0]]
    keys = [field.name for field in dataclasses.fields(shape)]
    options = _options_under(children.pop(words[0]), keys, first_field)
    for key, child in children.items():
        if key not in keys:
            raise child.error(f"{words[0]} has no such option; it has: {', '.join(keys)}")
        if options.setdefault(key, child) is not child:
            raise child.error("this key is given twice")
    return readers.build(shape, node, options, by_key)


def _options_under(head: Node, keys: list[str], first_field: str | None) -> dict[str, Node]:
    if isinstance(head.value, dict):
        return records.entries(head, keys)
    if head.value is None or head.value is True:
        if first_field == "code":
            raise head.error(_NO_EXIT_CODE)
        return {}
    if first_field is None:
        raise head.error(f"expected a mapping with keys among: {', '.join(keys)}")
    return {first_field: head}


def _option_readers() -> dict[str, readers.Reader]:
    return {
        **dict.fromkeys(("code", "times"), readers.of_type(int)),
        **dict.fromkeys(("lose_log", "ignore_sigterm"), readers.of_type(bool)),
        **dict.fromkeys(("after", "takes", "lasts", "replaced_after"), readers.duration),
        **dict.fromkeys(
            ("reason", "message", "signal", "resource", "cause", "on_log", "probe"), readers.text
        ),
        "log": readers.list_of(_print),
    }


def _print(node: Node) -> outcomes.Print:
    if not isinstance(node.value, dict):
        return outcomes.Print(readers.text(node))
    by_key = {
        "text": readers.text,
        "at": readers.duration,
        "every": readers.duration,
        "times": readers.of_type(int),
    }
    children = records.entries(node, [*by_key, "hex"])
    if "hex" in children:
        if "text" in children:
            raise node.error("give text or hex, not both")
        children["text"], by_key["text"] = children.pop("hex"), _hex
    return readers.build(outcomes.Print, node, children, by_key)


def _hex(node: Node) -> bytes:
    return bytes.fromhex(readers.text(node))
