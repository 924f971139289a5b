"""Which failures are taken to be hidden, against what bash does with them."""

import os
import subprocess

import pytest

from dist_test._checks import calls, exit_codes, shell
from dist_test._checks.expansion import Variables
from dist_test._checks.findings import Word
from test_support import checked

RETRY = "for i in 1 2 3; do torchrun && break; sleep 0; done"
HIDDEN = {
    "sequence": [
        'torchrun; echo "exit code $?"; exit $?',
        "torchrun; rc=$?; echo $rc",
        "torchrun; if [ $? -ne 0 ]; then echo failed; fi",
        "torchrun; case $? in 0) echo ok;; *) echo failed;; esac",
        "set -u; OUT=$(date); torchrun; rc=$?; echo $OUT $rc $PATH",
        "set -u; f() { local A=$1; echo $A ${OK:-no}; }; torchrun; f a; OK=1",
        "set -e +e; torchrun; true",
        "set -eu; set +o errexit -u; torchrun; true",
        "f() { torchrun; echo done; }; f; exit $?",
        "trap 'echo failed' ERR; torchrun; echo done",
        "trap 'rc=$?; exit $rc' EXIT; torchrun; echo done",
        "set -e; bash -c 'torchrun; echo done'",
        "cd . && torchrun; ls && echo listed",
    ],
    "condition": [
        RETRY,
        "set -e; cd . && torchrun && echo done; echo finished",
        'if torchrun; then echo ok; else echo "training failed"; fi',
        "set -e; if ! torchrun; then echo failed; exit; fi",
        "if ! torchrun; then rc=$?; exit $rc; fi",
        "n=0; until [ $n -ge 3 ]; do torchrun && break; n=$((n + 1)); done",
        "n=0; until torchrun; do n=$((n + 1)); [ $n -ge 3 ] && break; done",
        "for ((i = 0; i < 3; i++)); do torchrun && exit 0; echo again; done",
        'retry() { for i in 1 2; do "$@" && return; echo again; done; }; retry ls; retry torchrun',
    ],
    "fallback": ["torchrun && echo ok || echo failed", "set -e; torchrun || { echo no; exit; }"],
    "pipe": ["cd . && torchrun 2>&1 | cat || exit 1", "torchrun | cat; exit $?"],
    "background": ["torchrun & wait", "torchrun & pid=$!; wait $pid; echo done"],
    "trap": ["set -e; trap 'echo bye; exit 0' EXIT; torchrun"],
}
SHOWN = [
    "shopt -so errexit; torchrun; echo done",
    'torchrun && OK=1; : "${OK:?training failed}"; echo ok',
    'torchrun && OK=1; echo "${OK:?training failed}"',
    "set -u; torchrun && OUT=$(date); echo $OUT",
    "set -o nounset; if torchrun; then OK=1; fi; case $OK in *) echo done;; esac",
    "set +x -e; torchrun; true",
    "set -u +x -o errexit; torchrun; true",
    "set +x -o pipefail; torchrun | true",
    "env SHELLOPTS=errexit bash -c 'torchrun; true'",
    "torchrun; rc=$?; echo $rc; exit $rc",
    "torchrun || exit 1; echo done",
    "torchrun || rc=$?; echo done; exit ${rc:-0}",
    "torchrun && exit 0; echo failed; exit 1",
    "torchrun && echo done 2>&1 | cat",
    "torchrun; [ -f model ]",
    "torchrun && ! { ls model; }",
    "torchrun; score=$(cat model)",
    "torchrun; ls model || exit 1; echo done",
    "torchrun; (( $? == 0 )) || exit 1; echo done",
    "set -e; torchrun; (( $? == 0 )); echo done",
    "set +e; torchrun; rc=$?; set -e; (( rc == 0 )); echo done",
    "set -e; cd . && torchrun; echo done",
    "set -e; (torchrun && echo done); echo finished",
    "set -e; f() { torchrun && echo done; }; f; echo finished",
    "torchrun | cat; exit ${PIPESTATUS[0]}",
    'torchrun | cat; codes=("${PIPESTATUS[@]}"); exit ${codes[0]}',
    "torchrun & pid=$!; echo started; wait $pid",
    "if torchrun; then echo ok; else exit $?; fi",
    'die() { echo "$1"; exit $2; }; torchrun || die failed 3; echo done',
    "trap 'exit 1' ERR; torchrun; echo done",
    "end() { exit $rc; }; trap end EXIT; torchrun; rc=$?; echo done",
    'rc=0; trap "exit \\$rc" EXIT; torchrun; rc=$?; echo done',
    "rc=0; torchrun || ((rc++)); exit $rc",
    "for i in 1 2 3; do torchrun && break; done",
    "for i in 1 2 3; do torchrun && exit 0; sleep 0; done; exit 1",
    "for i in 1 2 3; do torchrun && break; [ $i = 3 ] && exit 1; sleep 0; done",
    "ok=false; for i in 1 2; do torchrun && ok=true && break; sleep 0; done; $ok",
    "ok=false; for i in 1 2; do torchrun && ok=true && break; done; $ok || exit 1; echo done",
    "n=0; until torchrun; do n=$((n + 1)); [ $n -ge 3 ] && exit 1; done",
    "n=0; while [ $n -lt 3 ]; do n=$((n + 1)); torchrun && break; done",
    "cat >t.sh <<E\ntorchrun || exit 1\nE\n. ./t.sh; echo done",
]


def hidden_by(script):
    start = calls.Call([Word("bash"), Word("-c"), Word(script)], Variables({}, set()))
    trace = shell.follow(start, {}, "")
    (call,) = (each for each in trace.calls if each.program == "torchrun")
    return exit_codes.hidden_by(trace, call)


@pytest.mark.parametrize(
    ("expected", "script"),
    [(cause, script) for cause, scripts in (HIDDEN | {"": SHOWN}).items() for script in scripts],
)
def test_a_failure_is_hidden_only_where_bash_hides_it(expected, script, tmp_path):
    (launcher := tmp_path / "torchrun").write_text("#!/bin/sh\nexit 1")
    launcher.chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}
    is_hidden = subprocess.call(["bash", "-c", script], env=env, cwd=tmp_path) == 0
    assert (hidden_by(script), is_hidden) == (expected, bool(expected))


@pytest.mark.parametrize(
    "script",
    [
        "until torchrun; do sleep 1; done",
        "while [ 1 ]; do torchrun && break; n=$((n + 1)); done",
        "for ((;;)); do torchrun && break; sleep 1; done",
        "while [ ! -f /done ]; do torchrun; sleep 1; done",
        "torchrun || sleep infinity",
    ],
)
def test_a_script_that_does_not_end_after_a_failure_hides_none(script):
    assert not hidden_by(script)


@pytest.mark.parametrize(
    ("expected", "script"),
    [
        *(("warning hidden-exit-code", scripts[0]) for scripts in HIDDEN.values()),
        ("warning hidden-exit-code", "while ((n++ < 3)); do torchrun && break; sleep 1; done"),
        ("", "torchrun; if python upload.py; then echo uploaded; fi"),
        ("", "torchrun || touch /shared/failed"),
        ("", "torchrun; echo $? > /shared/exit_code"),
        ("", "source /opt/strict.sh; torchrun; echo done"),
        ("", "source /lib.sh; if ! torchrun; then die failed; fi"),
    ],
)
def test_the_check_reports_it(expected, script):
    script = script.replace("torchrun", "torchrun train.py")
    assert checked.verdict(*checked.pytorch(script, workers=0)) == expected
