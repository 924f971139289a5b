"""The way in: `connect`, and the cluster that it returns."""

import dataclasses
import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from _dist_test_formats import errors
from dist_test import _errors, _values
from dist_test._api import client_library, command_lines, objects, resources
from dist_test._api import kubeconfig as kubeconfigs
from dist_test._diagnosis import job_state
from dist_test._jobs import arguments, cleanup, companions, finding, plan, session, submission
from dist_test._jobs.job import Job
from dist_test._jobs.watcher import Watcher
from dist_test._kinds import built_in, kind
from dist_test._manifest import loading
from dist_test._manifest.overrides import Overrides
from dist_test._process import termination

__all__ = ["Cluster", "Job", "Overrides", "connect"]

_logger = logging.getLogger("dist_test")

_DELETED_JOBS_KEPT = 20


def connect(
    kubeconfig: str | os.PathLike[str] | None = None,
    *,
    context: str | None = None,
    namespace: str | None = None,
    kinds: Sequence[kind.JobKind] = (),
    api_client: Any = None,
    patience: _values.Duration = "2m",
) -> "Cluster":
    """Returns a cluster, found as kubectl would find it. Sends no request yet.

    Args:
        kubeconfig: The only source of credentials, if given. Otherwise they come from
            `KUBECONFIG`, else `~/.kube/config`, else the pod that this runs in.
        context: A context other than the current one.
        namespace: Where jobs go, whatever their manifests say.
        kinds: Further kinds of job.
        api_client: A `kubernetes.client.ApiClient` whose configuration to use instead.
        patience: For how long a server that fails, or does not answer, is tried.

    Raises:
        ClusterError: No cluster is configured, or the configuration is unusable.
    """
    if api_client is not None:
        credentials, usual_namespace = client_library.from_api_client(api_client), "default"
        # The user must fill this in: without it, a command would go to the current context.
        commands = command_lines.CommandLines(context="CONTEXT")
    else:
        credentials, usual_namespace, commands = kubeconfigs.locate(kubeconfig, context)
    shared = session.Session(credentials, commands, kinds, arguments.seconds("patience", patience))
    return Cluster(shared, namespace, usual_namespace)


def advise_with_flags(cluster: "Cluster") -> None:
    """Has diagnoses name the command line's flags, and not the arguments of `Job.wait`."""
    shared = cluster._session
    shared.commands = dataclasses.replace(shared.commands, has_flags=True)


class Cluster:
    """A connection to a cluster, safe to share between threads. Closing it deletes nothing.

    Attributes:
        namespace: Where jobs are looked for, and where those go whose manifests name none.
    """

    def __init__(
        self, shared: session.Session, namespace: str | None, usual_namespace: str
    ) -> None:
        self.namespace = namespace or usual_namespace
        self.server = shared.api.server
        self._imposed_namespace = namespace
        self._session = shared
        self._connection = session.Connection(shared)
        self._run = self._connection.background.run
        self._lock = threading.Lock()
        self._submitted: list[Job] = []

    @property
    def submitted(self) -> tuple[Job, ...]:
        """The jobs submitted from here, oldest first. Of those deleted, the last few are kept."""
        return tuple(self._submitted)

    @property
    def mode(self) -> Literal["real", "simulated", "local"]:
        """Whether this is a real cluster, or the embedded one with either kind of container."""
        return self._run(self._session.clock.mode())

    def submit(
        self,
        spec: loading.Spec,
        params: Mapping[str, Any] | None = None,
        *,
        namespace: str | None = None,
        name: str | None = None,
        keep_name: bool | None = None,
        overrides: Overrides | None = None,
        log_dir: str | os.PathLike[str] | None = None,
        fresh_claims: bool = False,
        delete_all: bool = False,
        hold: bool = False,
        timeout: _values.Duration | None = "auto",
        queue_timeout: _values.Duration | None = None,
        start_timeout: _values.Duration | None = None,
        on_hold: Callable[[str], object] | None = None,
    ) -> Job:
        """Creates a manifest's job with its companion objects, and starts to observe it.

        If it fails or is interrupted, it first cleans up as `Job.delete` does.

        Args:
            spec: A path, "-", a kustomize folder, a dict, a list of dicts or a loaded Manifest.
            params: Values for a template.
            namespace: Where the job goes, whatever the manifest says. It is made if missing.
            name: Replaces the job's name in the manifest.
            keep_name: False adds a unique suffix, which is the default on a real cluster. A job
                that its manifest refers to by name never gets one.
            overrides: Images, replica counts and ConfigMap values to change.
            log_dir: Where logs are written as they come; by default a temporary folder. If another
                job has used it, they go to `others/NAME` in it.
            fresh_claims: The manifest's claims must start empty, so each gets a unique suffix.
            delete_all: As for `Job.delete`, whenever this job is cleaned up.
            hold: Creates the job only once the manifest's Deployments and StatefulSets are ready,
                as `dist-test run` does. Its success needs them ready in any case.
            timeout: With `queue_timeout` and `start_timeout`, limits how long the job is held
                back. Give `Job.wait` the same, and it names the companion that was late.
            on_hold: Is told, in another thread, what the job is held back for.

        Raises:
            ManifestError: It cannot be read, holds no job or is refused as invalid, or a
                companion exists and differs.
            ClusterError: The cluster cannot be reached, or denies access.
        """
        deadlines = _values.Deadlines(
            timeout=arguments.timeout(timeout),
            queue_timeout=arguments.limit("queue_timeout", queue_timeout),
            start_timeout=arguments.limit("start_timeout", start_timeout),
        )
        arguments.check("params", params, Mapping, "a dict")
        arguments.check("name", name, str, "text")
        arguments.check("overrides", overrides, Overrides, "a dist_test.Overrides(...)")
        changes = overrides or Overrides()
        namespace = namespace or changes.namespace or self._imposed_namespace
        try:
            manifest = loading.load(
                spec,
                params,
                dataclasses.replace(changes, namespace=namespace),
                self._session.catalog.kinds,
            )
        except errors.FormatError as error:
            raise _errors.ManifestError(str(error)) from None
        intended = plan.make(
            manifest,
            self._session.catalog,
            default_namespace=self.namespace,
            name=name,
            keep_name=keep_name,
            fresh_claims=fresh_claims,
            is_embedded=self.mode != "real",
        )
        watcher = self._watcher(intended.kind, intended.name, intended.namespace, log_dir)
        if not isinstance(spec, loading.Manifest):
            watcher.state.warn(*manifest.warnings)
        attempt = submission.Submission(self._session, intended, delete_all=delete_all)
        with termination.deferred():
            try:
                self._run(attempt.run(watcher, deadlines if hold else None, on_hold))
                job = Job(self._connection, watcher, attempt)
                self._remember(job)
            except BaseException:
                with self._connection.cleaning_up():
                    self._warn_of_remains(self._run(attempt.roll_back(watcher)), intended)
                raise
        return job

    def job(
        self,
        reference: str,
        *,
        namespace: str | None = None,
        log_dir: str | os.PathLike[str] | None = None,
    ) -> Job:
        """Returns an existing job, named as kubectl would: "tfjob/mnist". Raises JobNotFound."""
        arguments.check("reference", reference, str, 'text such as "tfjob/mnist"', optional=False)
        namespace = namespace or self.namespace
        found = self._run(finding.by_name(self._session, reference, namespace))
        watcher = self._watcher_of(found, log_dir)
        return self._started(watcher)

    def jobs(
        self, selector: str | Mapping[str, str] | None = None, *, namespace: str | None = None
    ) -> list[Job]:
        """Returns the jobs of every known kind with these labels, but for Pods and owned jobs."""
        selector = arguments.selector(selector or "")
        found = self._run(finding.by_labels(self._session, selector, namespace or self.namespace))
        return [Job(self._connection, self._watcher_of(each, None)) for each in found]

    def pods(
        self,
        selector: str | Mapping[str, str],
        *,
        count: int | None = None,
        role: str | None = None,
        first_exit: bool = False,
        namespace: str | None = None,
        log_dir: str | os.PathLike[str] | None = None,
    ) -> Job:
        """Returns the pods with these labels as one job. They need not exist yet.

        Args:
            count: How many must succeed. By default all that are seen, and at least one.
            role: Only pods of this role (their `job` label) must finish and count. Any pod's
                failure still fails the job.
            first_exit: Judge each container by its first exit, even if it is then restarted.
                One that always restarts is judged so in any case.
        """
        selector = arguments.selector(selector)
        if not selector.strip():
            raise _errors.UsageError("An empty selector would pick every pod in the namespace.")
        selection = job_state.Selection(
            selector=selector,
            count=arguments.count("count", count, least=1),
            role=role and role.lower(),
            first_exit=first_exit,
        )
        watcher = self._watcher(
            built_in.POD, selector, namespace or self.namespace, log_dir, selection
        )
        try:
            return self._started(watcher)
        except _errors.ApiError as error:
            raise finding.blaming_the_selector(error, selector) from None

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
    ) -> _values.Object:
        """Sends any API request, with retries. PATCH is a merge patch. Raises ApiError."""
        if not path.startswith("/"):
            raise _errors.UsageError(
                f"A path starts with a slash, as /api/v1 does; {path!r} does not."
            )
        return self._run(self._session.api.call(method.upper(), path, body, query))

    def now(self) -> float:
        """Returns the cluster's time, which may be simulated."""
        self._run(self._session.clock.synchronise())
        return self._session.clock.now()

    def sleep(self, duration: _values.Duration) -> None:
        """Lets the cluster's time pass."""
        self._run(self._session.clock.sleep(arguments.seconds("duration", duration)))

    def close(self) -> None:
        """Lets other threads' deletions finish, ends all watches, and removes temporary logs."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _warn_of_remains(self, undone: _values.Cleanup, intended: plan.Plan) -> None:
        for leak in undone.leaked:
            _logger.warning("An unfinished submission leaves behind %s", leak)
        for kept in undone.kept:
            _logger.warning("An unfinished submission keeps %s", kept)
        if undone.kept:
            jobs = [item.obj for item in intended.jobs]
            command = self._session.deletion_command(jobs, "--delete_all")
            _logger.warning("To remove what it kept: %s", command)

    def _left_by(self, references: Sequence[str]) -> list[companions.Companion]:
        """Finds the companions of jobs that no longer exist, which are named as for `job`."""
        words = [reference.partition("/") for reference in references]
        named = self._session.catalog.named
        jobs = [(each.resource.kind, name) for word, _, name in words for each in named(word)]
        return self._run(companions.left_by(self._session, self.namespace, jobs))

    def _remove(
        self, left: list[companions.Companion], timeout: float | None, *, delete_all: bool
    ) -> _values.Cleanup:
        """Removes companions that have no job, by the rules of `Job.delete`."""
        removal = cleanup.Removal(self._session, timeout, delete_all=delete_all)
        return self._run(removal.run(None, (), left))

    def _remove_namespace(self, namespace: _values.Object) -> None:
        """Removes a namespace if it holds nothing, and warns if it stays."""
        identity = (objects.name(namespace), objects.uid(namespace))
        left = [companions.Companion(resources.NAMESPACES, "", *identity)]
        removed = self._remove(left, None, delete_all=False)
        for entry in (*removed.kept, *removed.leaked):
            _logger.warning("Kept %s", entry)

    def _watcher(
        self,
        job_kind: kind.JobKind,
        name: str,
        namespace: str,
        log_dir: str | os.PathLike[str] | None,
        selection: job_state.Selection | None = None,
    ) -> Watcher:
        state = job_state.JobState(job_kind, name, namespace, self._session.catalog, selection)
        return Watcher(self._session, state, None if log_dir is None else Path(log_dir).absolute())

    def _watcher_of(self, found: finding.Found, log_dir: str | os.PathLike[str] | None) -> Watcher:
        job_kind, job = found
        watcher = self._watcher(job_kind, objects.name(job), objects.namespace(job), log_dir)
        watcher.observe(job)
        return watcher

    def _started(self, watcher: Watcher) -> Job:
        job = Job(self._connection, watcher)
        self._run(watcher.start())
        return job

    def _remember(self, job: Job) -> None:
        with self._lock:
            deleted = [each for each in self._submitted if each._is_deleted]
            forgotten = set(deleted[:-_DELETED_JOBS_KEPT])
            self._submitted = [*(each for each in self._submitted if each not in forgotten), job]
