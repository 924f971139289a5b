"""Runs one TFJob test, with the command line of Kubeflow's `test_runner`.

python -m dist_test.scripts.test_runner test --spec job.yaml --image_tag v3 --junit_path junit.xml
"""

import contextlib
import http
from pathlib import Path
from typing import Any, NoReturn

import dist_test
from dist_test._api import resources
from dist_test._cli import clusters, commands, deadlines, programs, progress, reporting, values
from dist_test._cli.commands import Option
from dist_test._manifest import loading
from dist_test._results import recording
from dist_test._running import runs
from dist_test.scripts import _gke

__all__ = ["main"]


def _test(invocation: commands.Invocation) -> int:
    flags = invocation.flags
    (case,) = recording.cases_of([Path(flags.spec or "test").name])
    with (
        reporting.reported(
            invocation, "test_runner", [case], spec=flags.spec or "", class_name="tfjob_test"
        ) as reporter,
        contextlib.ExitStack() as stack,
    ):
        _check(invocation)
        manifest = loading.load(flags.spec, {"image_tag": flags.image_tag})
        for warning in manifest.warnings:
            invocation.console.warning(warning)
        if flags.cluster:
            gke = _gke.kubeconfig_of(flags.cluster, flags.zone, flags.project)
            flags["kubeconfig"].value = str(stack.enter_context(gke))
        target = stack.enter_context(clusters.connected(invocation))
        settings = runs.Settings(
            deadlines=deadlines.of(invocation),
            delete_all=flags.delete_all,
            artifacts_path=flags.artifacts_path,
            redactor=invocation.console.redactor,
        )
        display = progress.Display(invocation.console)
        reporter.add(
            runs.run(
                target.cluster,
                reporter.placed(case),
                manifest,
                settings,
                check=_wait_with_companions,
                listener=display,
            )
        )
        reporter.check_rules(target)
    return reporter.exit_status


def _check(invocation: commands.Invocation) -> None:
    flags = invocation.flags
    if invocation.operands:
        raise commands.CommandLineError(
            f"unexpected {invocation.operands[0]!r}; name it with --spec"
        )
    for name in ("spec", "image_tag"):
        if not flags[name].value:
            raise commands.CommandLineError(f"--{name} must be provided")
    for name in ("fake", "local", "kubeconfig", "context"):
        if flags.cluster and flags[name].value:
            raise commands.CommandLineError(f"--cluster picks a GKE cluster, so drop --{name}")
    if not flags.cluster and (flags.project or flags["zone"].present):
        invocation.console.warning("--project and --zone do nothing without --cluster")


def _wait_with_companions(live: runs.Live) -> dist_test.Diagnosis:
    """The job must succeed, and what came with it, such as a TensorBoard, must still exist."""
    diagnosis = live.wait()
    missing = [
        f"{obj['kind']}/{obj['metadata']['name']}"
        for obj in live.job.submitted[:-1]
        if not _exists(live.cluster, obj)
    ]
    if missing:
        raise runs.CheckFailed(f"the job succeeded, but {', '.join(missing)} is gone", diagnosis)
    return diagnosis


def _exists(cluster: "dist_test.Cluster", obj: dict[str, Any]) -> bool:
    version, kind, metadata = obj["apiVersion"], obj["kind"], obj["metadata"]
    served = cluster.request("GET", resources.root(version))["resources"]
    entry = next(one for one in served if one["kind"] == kind and "/" not in one["name"])
    resource = resources.Resource(version, kind, entry["name"], entry["namespaced"])
    try:
        cluster.request("GET", resource.path(metadata.get("namespace", ""), metadata["name"]))
    except dist_test.ApiError as error:
        if error.code == http.HTTPStatus.NOT_FOUND:
            return False
        raise
    return True


_TEST = commands.Command(
    name="test",
    summary="Run a TFJob test: submit the spec, wait for its verdict, and clean up.",
    usage="--spec FILE --image_tag TAG [FLAGS]",
    details="The exit status is that of `dist-test run`, which has more flags.",
    options={
        "Test": (
            Option("spec", "FILE", "A Jinja template of the job and its companion objects."),
            Option("image_tag", "TAG", "The value of `image_tag` in the template."),
            clusters.DELETE_ALL,
            *deadlines.OPTIONS,
        ),
        "Results": reporting.OPTIONS,
        "GKE": (
            Option("cluster", "NAME", "Ask gcloud for this cluster.", parse=values.not_empty),
            Option("project", "ID", "The cluster's project; by default gcloud's."),
            Option("zone", "ZONE", "The cluster's zone.", default="us-east1-d"),
        ),
        "Any other cluster": clusters.OPTIONS,
    },
    execute=_test,
)
_PROGRAM = programs.Program(
    name="test_runner", summary="Run a TFJob test.", names=[_TEST.name], load=lambda _: _TEST
)


def main() -> NoReturn:
    """Runs this process's command line, and exits."""
    _PROGRAM.run()


if __name__ == "__main__":
    main()
