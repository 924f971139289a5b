"""pytest fixtures: `cluster`, `fake_cluster`, `kubeconfig` and `fast_forward`. See docs/pytest.md.

Every pytest run in an environment with dist-test imports this, so all else is imported on use.
"""

import collections
import contextlib
import dataclasses
import functools
import inspect
import os
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import dist_test

if TYPE_CHECKING:
    import fake_apiserver
    from dist_test import Cluster  # For `dist_test.Cluster`, a dataclass would import aiohttp.
    from dist_test._fixtures import accounts, exploring
    from dist_test._fixtures import guard as guards

__all__ = ["cluster", "dist_test_kinds", "fake_cluster", "fast_forward", "kubeconfig"]

_PROPERTY = "dist_test_cluster"
_ASKED = "dist_test_asked"  # An attribute of reports.
_REAL_OPTIONS = ("--dist-test-context", "--dist-test-kubeconfig")
# What the marker takes besides the arguments of `FakeCluster`.
_OWN_ARGUMENTS = (
    *("service_account", "rbac", "role", "cluster_role"),
    *("allow_unmatched_rules", "time_limit"),
)


@dataclasses.dataclass
class _Test:
    """What the hooks must know of a test that has a cluster."""

    fake: "fake_apiserver.FakeCluster | None" = None
    cluster: "Cluster | None" = None
    guard: "guards.Guard | None" = None
    account: "accounts.Account | None" = None
    account_kubeconfig: Path | None = None
    kinds: "Sequence[dist_test.JobKind]" = ()
    allow_unmatched_rules: bool = False
    is_local: bool = False
    is_fast_forwarded: bool = False
    time_limit: float | None = None
    gave_up: list[str] = dataclasses.field(default_factory=list)
    failed: bool = False
    explored_run: "exploring.Run | None" = None
    asked_in_all: "fake_apiserver.LeastRole | None" = None


_TEST = pytest.StashKey[_Test]()
_FINDINGS = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dist-test")
    real = "run each test that uses `cluster` in a throw-away namespace of this real cluster"
    group.addoption("--dist-test-context", metavar="NAME", help=real)
    group.addoption("--dist-test-kubeconfig", metavar="FILE", help=real)
    group.addoption(
        "--dist-test-keep", action="store_true", help="keep the namespace of a test that fails"
    )
    group.addoption(
        "--dist-test-least-role",
        action="store_true",
        help="print the least roles for all that the code under test asks of embedded clusters",
    )
    group.addoption(
        "--dist-test-artifacts",
        metavar="DIR",
        default=os.environ.get("TEST_UNDECLARED_OUTPUTS_DIR"),  # Bazel keeps what is put there.
        help="save the logs, events and objects of a failed test's jobs here",
    )
    group.addoption(
        "--dist-test-replay",
        metavar="FILE",
        help="run each test that has the marker explore under this finding's faults alone",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "fake_cluster(scenario=None, *, local=False, gang_scheduler=None, "
        "service_account=None, rbac=None, role=None, cluster_role=None, "
        "allow_unmatched_rules=False, time_limit='48h'): set up the test's embedded cluster; "
        "skip on a real one",
    )
    config.addinivalue_line(
        "markers",
        "explore(*, rules=(), skip_rules=(), detached=(), faults=(), skip_faults=(), "
        "fault_times=1, pairs=20, seed=0, replay=None): run the test under every fault, and fail "
        "if its launcher breaks a rule",
    )
    for name in _REAL_OPTIONS:
        if config.getoption(name) == "":  # An unset shell variable must not mean "simulate".
            raise pytest.UsageError(f"{name} is empty")


@pytest.fixture(scope="session")
def dist_test_kinds() -> "list[dist_test.JobKind]":
    """Further kinds of job for `cluster` and for failure reports. Override it to add your own."""
    return []


@pytest.fixture
def fake_cluster(
    request: pytest.FixtureRequest, dist_test_kinds: "Sequence[dist_test.JobKind]"
) -> "Iterator[fake_apiserver.FakeCluster]":
    """The test's embedded cluster, to script. The test is skipped on a real cluster."""
    if _is_real(request.config):
        pytest.skip("it scripts the embedded cluster, and this run is on a real one")
    import fake_apiserver
    from _dist_test_formats import durations, errors
    from dist_test._fixtures import accounts

    test = request.node.stash[_TEST] = _Test(kinds=dist_test_kinds)
    if any(len(marker.args) > 1 for marker in request.node.iter_markers("fake_cluster")):
        pytest.fail("The marker fake_cluster takes one scenario, and all else by keyword", False)
    options = _cluster_options(request.node)
    known = [*inspect.signature(fake_apiserver.FakeCluster).parameters, *_OWN_ARGUMENTS]
    if unknown := [name for name in options if name not in known]:
        hint = errors.suggestion(unknown[0], known)
        pytest.fail(f"The marker fake_cluster has no argument {unknown[0]!r}; {hint}", False)
    test.allow_unmatched_rules = options.pop("allow_unmatched_rules", False)
    test.is_local = bool(options.get("local"))
    if "time_limit" in options:
        with _reported_briefly(ValueError):
            test.time_limit = durations.parse(options.pop("time_limit"))
    with _reported_briefly(ValueError):
        account = accounts.take(options, request.path.parent)
    scenario = options.pop("scenario", None)
    if request.node.get_closest_marker("explore"):
        from dist_test._fixtures import exploring

        test.time_limit = test.time_limit or exploring.TIME_LIMIT
        test.explored_run = request.node.stash.get(exploring.RUN, None)
        scenario = test.explored_run.scenario if test.explored_run else scenario
    options.setdefault("simulated_time", not test.is_local)
    with _reported_briefly(ValueError, TypeError):
        test.fake = fake_apiserver.FakeCluster(scenario, **options)
    with test.fake as fake:
        if account:
            with _reported_briefly(ValueError):
                _act_as(test, fake, account)
        request.node.user_properties.append((_PROPERTY, "local" if test.is_local else "simulated"))
        if run := test.explored_run:
            run.begin(fake)
        yield fake
        test.asked_in_all = _asked(test)  # Other fixtures have now made their last requests.


def _cluster_options(item: pytest.Item) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("fake_cluster"))):
        options |= dict(marker.kwargs) | ({"scenario": marker.args[0]} if marker.args else {})
    scenario = options.get("scenario")
    if isinstance(scenario, str | Path) and (item.path.parent / scenario).exists():
        options["scenario"] = item.path.parent / scenario
    return options


def _act_as(test: _Test, fake: "fake_apiserver.FakeCluster", account: "accounts.Account") -> None:
    test.account_kubeconfig = fake.kubeconfig_for(account.name, **account.grants)
    test.account = account


@pytest.fixture
def cluster(
    request: pytest.FixtureRequest, dist_test_kinds: "Sequence[dist_test.JobKind]"
) -> "Iterator[dist_test.Cluster]":
    """A new embedded cluster, or a throw-away namespace on the real one that options name."""
    if _is_real(request.config) and not request.node.get_closest_marker("fake_cluster"):
        yield from _real_cluster(request, dist_test_kinds)
        return
    fake = request.getfixturevalue("fake_cluster")
    with dist_test.connect(fake.kubeconfig, kinds=dist_test_kinds) as connected:
        request.node.stash[_TEST].cluster = connected
        yield connected


@pytest.fixture
def kubeconfig(request: pytest.FixtureRequest, cluster: "dist_test.Cluster") -> Iterator[Path]:
    """Points Kubernetes clients and subprocesses at `cluster`, and keeps them from any other.

    The embedded cluster then keeps wall time, as they do. The value is the kubeconfig's path.
    """
    from _dist_test_formats import temporary
    from dist_test._fixtures import accounts, kubeconfigs, redirection
    from dist_test._fixtures import guard as guards

    test = request.node.stash[_TEST]
    with temporary.Folder() as scratch:
        if test.fake:
            test.fake.use_wall_time()
            if request.config.getoption("--dist-test-least-role") and not test.account:
                _act_as(test, test.fake, accounts.ALLOWED_ANYTHING)
            path = test.account_kubeconfig or test.fake.kubeconfig
        else:
            path = scratch / "kubeconfig"
            kubeconfigs.narrow(*_real_options(request.config), cluster.namespace, path)
        guard = test.guard = guards.Guard(cluster.server, scratch)
        with (
            redirection.pointed_at(path, scratch, guard, is_embedded=bool(test.fake)),
            contextlib.ExitStack() as stack,
        ):
            # Here, so that it covers the fixtures that ask for `kubeconfig`, in whatever order.
            if "fast_forward" in request.fixturenames:
                stack.enter_context(_fast_forwarded(request.config, test))
            yield path
        if refusals := guard.take_refusals():  # From a fixture's teardown, or a skipped test.
            pytest.fail(refusals, pytrace=False)


@pytest.fixture
def fast_forward(request: pytest.FixtureRequest, kubeconfig: Path) -> Iterator[Path]:
    """Like `kubeconfig`, but time jumps whenever the test and its threads only wait.

    On a real cluster, or with `local=True`, they wait in real time.
    """
    with _fast_forwarded(request.config, request.node.stash[_TEST]):
        yield kubeconfig


@contextlib.contextmanager
def _fast_forwarded(config: pytest.Config, test: _Test) -> Iterator[None]:
    if not test.fake or test.is_local or test.is_fast_forwarded:
        yield
        return
    from dist_test._fixtures import fast_forwarding

    fake, test.is_fast_forwarded = test.fake, True
    with fast_forwarding.running(
        config,
        fake.kubeconfig,
        lambda: fake.now().timestamp(),
        test.time_limit,
        test.gave_up,
        test.explored_run,
    ):
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> None:
    """Explores before the test's own run, which then reports the findings."""
    config = item.config
    if not item.get_closest_marker("explore") or _is_real(config) or config.getoption("setuponly"):
        return
    import fake_apiserver
    from dist_test._fixtures import exploring

    options = _cluster_options(item)
    item.stash[_FINDINGS] = (
        "Cannot explore: the time of local processes cannot jump, so drop local=True"
        if options.get("local")
        else exploring.explore(item, options.get("scenario"), fake_apiserver.load_scenario)
    )


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_protocol")
def pytest_collect_garbage_seldom(item: pytest.Item) -> Generator[None, object, object]:
    """Not a fixture, since pytest lets go of the cluster only after the last of those has ended."""
    if {"cluster", "fake_cluster"}.isdisjoint(getattr(item, "fixturenames", ())):
        return (yield)
    from _dist_test_formats import collector

    with collector.tuned(collector.FOR_A_SMALL_CLUSTER):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    test = item.stash.get(_TEST, None)
    if test and test.gave_up:
        pytest.fail(test.gave_up[0], pytrace=False)
    if test and test.guard and (refusals := test.guard.take_refusals()):
        pytest.fail(refusals, pytrace=False)  # The code under test has swallowed the exception.
    if test and test.explored_run:
        return
    if findings := item.stash.get(_FINDINGS, ""):
        pytest.fail(findings, pytrace=False)
    if _is_time_limit_unused(item, test):
        pytest.fail("fake_cluster(time_limit=...) needs the fixture `fast_forward`.", False)
    if test is None and _has_a_scenario_of_its_own(item):
        advice = "Add the fixture `cluster`, `kubeconfig` or `fast_forward`."
        pytest.fail(f"The test has a scenario, but used no embedded cluster. {advice}", False)
    if test and _is_account_unused(test):
        advice = (
            "It made no request. Give the code under test the kubeconfig of the fixture "
            "`kubeconfig` or `fast_forward`: `cluster` and `fake_cluster` act as the admin."
        )
        pytest.fail(f"Nothing ran as the test's service_account. {advice}", pytrace=False)
    if test and not test.allow_unmatched_rules and (unmatched := _unmatched_rules(test)):
        advice = "Mend it, or mark the test with fake_cluster(allow_unmatched_rules=True)."
        pytest.fail(f"{unmatched}\nSo the test did not meet what it scripted. {advice}", False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    test = item.stash.get(_TEST, None)
    # Findings are about other runs than this one.
    findings = item.stash.get(_FINDINGS, "")
    is_finding = findings and call.excinfo and str(call.excinfo.value) == findings
    if test and report.failed and call.when != "teardown" and not is_finding:
        test.failed = True
        try:
            found = _findings(item, test, str(call.excinfo.value) if call.excinfo else "")
        except pytest.fail.Exception as failure:  # The test's threads have run into the time limit.
            found = str(failure)
        if found:
            title = "dist-test diagnosis"
            if add_section := getattr(report.longrepr, "addsection", None):
                add_section(title, found)  # This way it is in JUnit files too.
            else:
                report.sections.append((title, found))
    if call.when == "teardown" and test:
        if asked := test.asked_in_all:
            setattr(report, _ASKED, (asked.user, [tuple(right) for right in asked.rights]))
        del item.stash[_TEST]  # pytest keeps items to the end, and with them their clusters.
    return report


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    modes = collections.Counter(
        dict(report.user_properties).get(_PROPERTY)
        for outcome in ("passed", "failed")
        for report in terminalreporter.stats.get(outcome, ())
        if getattr(report, "when", None) == "call"
    )
    if count := modes["simulated"]:
        tests = "1 test" if count == 1 else f"{count} tests"
        terminalreporter.write_line(f"dist-test: {tests} ran on simulated containers")
    if terminalreporter.config.getoption("--dist-test-least-role"):
        _print_least_roles(terminalreporter)


def _print_least_roles(terminalreporter: "pytest.TerminalReporter") -> None:
    import fake_apiserver
    from dist_test._fixtures import accounts

    reports = (report for listed in terminalreporter.stats.values() for report in listed)
    asked = accounts.add_up(filter(None, (getattr(report, _ASKED, None) for report in reports)))
    terminalreporter.section("dist-test least roles")
    manifests = "---\n".join(str(fake_apiserver.LeastRole(*each)) for each in asked)
    terminalreporter.write(manifests or "No test ran code under the fixture `kubeconfig`.\n")


def _asked(test: _Test) -> "fake_apiserver.LeastRole | None":
    """Returns what the test's account has asked for, if it has one and the cluster still runs."""
    with contextlib.suppress(RuntimeError):
        if test.fake and test.account:
            return test.fake.least_role(test.account.name)
    return None


def _is_time_limit_unused(item: pytest.Item, test: _Test | None) -> bool:
    """A limit on a module or a class is for those of its tests that are fast-forwarded."""
    own = (each for each in item.own_markers if each.name == "fake_cluster")
    return (
        any("time_limit" in each.kwargs for each in own)
        and "fast_forward" not in getattr(item, "fixturenames", ())
        and not (test and test.is_fast_forwarded)  # It has asked for the fixture as it ran.
    )


def _has_a_scenario_of_its_own(item: pytest.Item) -> bool:
    """A scenario on a module or a class is for those of its tests that have a cluster."""
    own = (each for each in item.own_markers if each.name == "fake_cluster")
    return any(any(each.args) or each.kwargs.get("scenario") for each in own)


def _is_account_unused(test: _Test) -> bool:
    from dist_test._fixtures import accounts

    if not test.fake or test.account is accounts.ALLOWED_ANYTHING or not (asked := _asked(test)):
        return False
    # Some requests take no right, and old ones are kept only as their rights.
    return not asked.rights and all(each.user != asked.user for each in test.fake.requests)


def _real_options(config: pytest.Config) -> tuple[str | None, str | None]:
    from dist_test._fixtures import option_files

    with _reported_briefly(ValueError):
        path = option_files.path(config, "--dist-test-kubeconfig")
    return str(path) if path else None, config.getoption("--dist-test-context")


def _is_real(config: pytest.Config) -> bool:
    return any(map(config.getoption, _REAL_OPTIONS))


def _real_cluster(
    request: pytest.FixtureRequest, kinds: "Sequence[dist_test.JobKind]"
) -> "Iterator[dist_test.Cluster]":
    from dist_test._fixtures import namespaces
    from dist_test._process import termination

    path, context = _real_options(request.config)
    namespace = namespaces.name_for(request.node.name)
    connect = functools.partial(
        dist_test.connect, path, context=context, namespace=namespace, kinds=kinds
    )
    test, keeps = _Test(), request.config.getoption("--dist-test-keep")

    def clean_up(connected: "Cluster") -> None:
        if not (test.failed and keeps):
            with termination.postponed(lambda _: None):
                namespaces.clean_up(connected, connect)

    # pytest takes a deferred signal for Ctrl-C, and so tears this fixture down.
    with termination.deferred(), contextlib.ExitStack() as stack:
        request.config.add_cleanup(stack.close)  # An interrupt in pytest's own code may skip that.
        with _reported_briefly(dist_test.ClusterError):
            connected = test.cluster = stack.enter_context(connect())
            mode = connected.mode  # A signal still ends the wait for a server that is down.
            with termination.postponed(lambda _: None):
                namespaces.create(connected)
                stack.callback(clean_up, connected)
            namespaces.await_account(connected)
        request.node.stash[_TEST] = test
        request.node.user_properties.append((_PROPERTY, mode))
        yield connected


@contextlib.contextmanager
def _reported_briefly(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _unmatched_rules(test: _Test) -> str:
    from dist_test._results import text

    if not (fake := test.fake):
        return ""
    if fake.unmatched_rules:
        fake.settle()  # The pods of a job that was only just submitted may be on their way.
    about_rules = fake.why_rules_are_unmatched
    found = text.unmatched(about_rules, fake.unmatched_faults, fake.unmatched_replies)
    return "\n".join(f"In the scenario, {sentence}." for sentence in found)


def _findings(item: pytest.Item, test: _Test, told: str) -> str:
    from dist_test._fixtures import accounts, failure_report

    folder = None
    if root := item.config.getoption("--dist-test-artifacts"):
        name = failure_report.folder_name(item.nodeid, (each.nodeid for each in item.session.items))
        folder = item.config.invocation_params.dir / root / name
    with contextlib.ExitStack() as stack:
        if test.fake and not test.cluster:
            test.cluster = stack.enter_context(
                dist_test.connect(test.fake.kubeconfig, kinds=test.kinds)
            )
        if not test.cluster:
            return ""
        parts = [
            failure_report.report(
                test.cluster, everywhere=bool(test.fake), told=told, folder=folder
            )
        ]
    refusals = test.guard.take_refusals() if test.guard else ""
    parts += [each for each in (refusals, _unmatched_rules(test)) if each not in told]
    if test.fake and (asked := _asked(test)):
        parts.append(accounts.refusals(test.fake.requests, asked.user))
    if not test.fake and item.config.getoption("--dist-test-keep"):
        parts.append(f"The namespace {test.cluster.namespace} is kept.")
    return "\n\n".join(filter(None, parts))
