"""What the scripts are taken to run, against what bash runs."""

import os
import subprocess

import hypothesis
import pytest
from hypothesis import strategies

from dist_test._checks import calls, exit_codes, shell
from dist_test._checks.expansion import Variables
from dist_test._checks.findings import OWN_ADDRESS, UNKNOWN, Word
from test_support import properties

ENV = {"RANK": "3", "HOSTNAME": "demo-worker-12", "SPACED": "a  b", "EMPTY": ""}
KNOWN = [
    'probe a \'b  c\' "d $RANK" e\\ f $SPACED "$SPACED" $EMPTY',
    'probe "a $RANK ${RANK}b\nc" "é $RANK" "\\$RANK \\"q\\""',
    "probe --a=$RANK-0.$RANK:1 \\\n  --b=x\\\ny",
    "probe ${HOSTNAME##*-} ${HOSTNAME#*-} ${HOSTNAME%-*} ${HOSTNAME%%-*}",
    "probe ${NNODES:-2} ${RANK:-9} ${EMPTY:-e} x${EMPTY-e} ${RANK:+set} ${NNODES:-a-$RANK.b}",
    ": ${NNODES:=4}; probe $NNODES",
    "N=$((RANK * 8 + 1)); probe $N $(( ($RANK - 10) / 2 )) $((N % 4))",
    'A="--a 1 \\\n --b 2"; A+=" --c"; probe $A',
    'A=(\n --a "b c" # why\n $SPACED\n); A+=(z); probe "${A[@]}"',
    'f() { probe "$2" "$@"; }; f a "b c"; probe $1',
    "if [ $RANK -eq 0 ]; then probe a; elif [[ $RANK == 3 ]]; then probe b; else probe c; fi",
    'if [ -z "$NODE_RANK" ]; then R=$RANK; fi; [ -n "$R" ] && probe $R || exit 1',
    "case $HOSTNAME in *-master-*) probe m;; *-ps-*|*-worker-*) probe w;; *) probe o;; esac",
    "A=1; (A=2; probe $A); probe $A",
    "export A=1; B=2 bash -c 'probe $A $B $1' name one",
    "set -- a b; probe $2; ! true || probe not",
    "set -- +a b; probe $1; set -f; probe $2; set --; probe c $1",
    'f() { probe $2; }; f "" a; A=(); probe "$EMPTY" \'\' $EMPTY "$@" "${A[@]}" b',
    "set +x -a; A=1; set -u +a; B=2; bash +x -c 'probe $A'",
    "cat >t.sh <<E\n#!/usr/bin/env -S bash -e\nprobe a\nE\nchmod +x t.sh; ./t.sh",
    "[ $RANK != 0 ] && exec probe worker; probe master",
    "f() { [ $RANK = 3 ] && return; probe a; }; f; probe b; exit; probe c",
    'C="probe $RANK"; eval $C; $C again',
    "A=1; f() { local A=2; probe $A; }; f; probe $A",
    "A=1; f() { probe $A; }; A=2 f",
    "is_first() { [ $RANK = 0 ]; }; A=peer; is_first && A=self; probe $A",
    "f() { return 1; }; f && probe a; f || probe b; ([ $RANK = 0 ]) && probe c",
    "A=1; true | { A=2; }; { A=3; } & wait; probe $A",
    "for i in 1; do [ $RANK = 3 ] && break; probe a; done; probe b",
    "set -- --a b c; shift; probe $1 $2",
    "case $RANK in [^0]) probe a;; *) probe b;; esac",
    "probe $(echo $HOSTNAME | awk -F- '{print $NF}') $(expr $RANK \\* 8)",
    "probe $(echo $HOSTNAME | rev | cut -d'-' -f1 | rev) $(echo $HOSTNAME | cut -d- -f 2)",
    "probe \\ --a",
    "probe a 2>/dev/null b $RANK </dev/null c; true && probe 2>&1 d; true | probe 2>&- e",
    "cat > t.sh <<'E'\nR=$RANK\nprobe $R $1\nE\nbash t.sh a; . ./t.sh",
    "R=1; cat <<E >t\n  R=2\nprobe $R \\$R \"${R}x\" '$((R + 1))' \\\n $(expr 1 + 2)\nE\nsh t",
    "cat <<-E >t.sh && probe first\n\t#!/bin/sh\n\tprobe a\n\tE\nchmod +x t.sh; ./t.sh",
    "cat >t.sh <<E\nprobe a\nE\ncat >>t.sh <<E\nprobe b\nE\nbash t.sh",
    'mkdir -p d && cd d && tee t.sh >/dev/null <<"E"\nprobe $RANK\nE\nbash ./t.sh',
    "mkdir d && cd d; cat >t.sh <<E\nprobe b\nE\nbash ./t.sh",
    "cat >t.sh <<E\nprobe a\nE\nmkdir -p $(echo a b); date >$(date +%s).log; bash t.sh",
    "bash -s a <<'E'\nprobe $1\nE\nsh <<E\nprobe b\nE\nprobe <<E c\nd\nE",
    "cat <<E | bash\nprobe $RANK\nE",
    'A=(--a b); C="probe ${A[@]} c"; $C; bash -c "$C"',
    'f() { bash -c "$*"; }; f probe a b; A=(c d); probe "${A[*]}" ${A[*]}',
    'J=demo; probe ${HOSTNAME#$J-worker-} ${HOSTNAME#${J}-*-} ${HOSTNAME#d"emo"-}',
    'probe ${RANK:+--a "$RANK" "b" \'c\'}',
    'IFS=-; set -- $HOSTNAME; probe $3 $SPACED "$*" $*; unset IFS; probe $SPACED',
    'C=$(cat <<-E\n\tprobe $RANK\n\tE\n); bash -c "$C"',
]


def traced(script):
    env = Variables({name: Word(text) for name, text in ENV.items()}, set(ENV))
    return shell.follow(calls.Call([Word("bash"), Word("-c"), Word(script)], env), {}, "")


def probes(script):
    return [call for call in traced(script).calls if call.program == "probe"]


@pytest.mark.parametrize("script", KNOWN)
def test_a_script_of_known_values_runs_what_bash_runs(script, tmp_path):
    (probe := tmp_path / "probe").write_text("#!/bin/sh\nfor a; do printf '%s|' \"$a\"; done; echo")
    probe.chmod(0o755)
    env = ENV | {"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}
    real = subprocess.run(
        ["bash", "-c", script], env=env, cwd=tmp_path, capture_output=True, check=False
    )
    ours = ["".join(f"{text}|" for text in call.texts[1:]) + "\n" for call in probes(script)]
    assert "".join(ours) == real.stdout.decode() != ""
    assert all(call.is_certain for call in probes(script))


@pytest.mark.parametrize(
    "script",
    [
        "probe $(cat /n)",
        "bash <<E\nprobe `cat /n`\nE",
        "bash <<E\nprobe $(cat $(ls /n))\nE",
        "probe ${FROM_THE_IMAGE:-1}",
        "probe ${RANK/3/4}",
        "probe ${HOSTNAME#$(cat /prefix)-}",
        "probe $((10#${HOSTNAME##*-}))",
        "probe $((${RANK#0} + 1))",
        "N=1; if [ -f /a ]; then N=2; fi; probe $N",
        "N=1; grep -q a /b && N=2; probe $N",
        "N=1; for i in a b; do N=$((N + 1)); done; probe $N",
        "N=1; while read -r host; do ((N++)); done < /hosts; probe $N",
        "N=1; ((N += 2)); probe $N",
        "N=1; read -r N < /n; probe $N",
        "N=1; : $((N += 2)); probe $N",
        "N=1; printf -v N %d 2; probe $N",
        "N=1; has-ib && N=2; probe $N",
        "N=1; f() { N=$((N + 1)); }; for i in a b; do f; done; probe $N",
        "f() { N=1; [ -f /a ] && return; N=2; }; f; probe $N",
        "declare -i N=1+1; probe $N",
        "case $RANK in [[:digit:]]) N=1;; *) N=2;; esac; probe $N",
        "unset ${!RA@}; probe $RANK",
        "env -u RANK bash -c 'probe $RANK'",
        "source /unseen.sh; probe $RANK",
        "export $(cat /env); probe $RANK",
        'eval "$(scheduler-env)"; probe $RANK',
    ],
)
def test_a_value_that_cannot_be_known_is_not_guessed(script):
    assert [call.texts for call in probes(script)] == [["probe", UNKNOWN]]


@pytest.mark.parametrize(
    "change",
    [
        "sed -i s/a/b/ t.sh",
        "sed -i s/a/b/ *.sh",
        "sed -i s/a/b/ /work/t.sh",
        "for f in $(ls); do sed -i s/a/b/ $f; done",
        "cp /better/t.sh .",
        "echo more > $PWD/t.sh",
        "echo more >> t.sh",
        "{ echo a; } > t.sh",
        "envsubst > t.sh <<E\nprobe b\nE",
        "if [ -f /a ]; then cat > t.sh <<E\nprobe b\nE\nfi",
        "cd /elsewhere",
    ],
)
def test_a_written_script_is_not_followed_once_it_may_have_changed(change):
    assert probes(f"cat > t.sh <<E\nprobe a\nE\n{change}\nbash t.sh") == []


def test_a_call_in_a_heredoc_has_its_own_line():
    (call,) = probes("true\ncat > t.sh <<E\ntrue\nprobe\nE\nbash t.sh")
    assert call.words[0].spot.line == 3


def test_a_pods_own_address_is_no_redirection():
    (call,) = probes(f"probe --at={OWN_ADDRESS} t.py")
    assert call.texts == ["probe", f"--at={OWN_ADDRESS}", "t.py"]


@pytest.mark.parametrize(
    ("script", "is_certain"),
    [
        ("train || probe", False),
        ("[ -f /a ] && probe", False),
        ("if [ -f /a ]; then other; exit 0; fi; probe", False),
        ("if [ -f /a ]; then echo no data; exit 1; fi; probe", True),
        ("cd /app || exit; probe", True),
        ("prepare || exit $?; probe", True),
        ("[ -f /a ] && exit; probe", False),
        ("until probe; do sleep 1; done", True),
        ("for f in $(ls); do probe; done", False),
        ("for i in $(seq 3); do probe; done", True),
        ("for f in a b; do [ -d $f ] || continue; probe; done", False),
        ("for f in a b; do [ -d $f ] && break; done; probe", True),
        ("f() { [ -f /a ] && return; other; }; f; probe", True),
    ],
)
def test_a_call_is_certain_unless_an_unknown_decides_it(script, is_certain):
    assert [call.is_certain for call in probes(script)] == [is_certain]


@pytest.mark.parametrize(
    "script",
    [
        "f() { f; f; }; f",
        "{ " * 5000 + "a" + "; }" * 5000,
        "A=ab;" + "A=$A$A;" * 200,
        "a && " * 5000 + "b",
    ],
)
def test_a_script_past_the_limits_is_given_up(script):
    assert probes(f"probe first\n{script}")[0].texts == ["probe", "first"]


@pytest.mark.parametrize(
    ("line", "program"),
    [
        ("timeout -s INT 2h env A=1 nice -n 5 python t.py", "python"),
        ("uv run --with deepspeed python t.py", "python"),
        ("nsys profile -o /out torchrun t.py", "torchrun"),
        ("env -C /opt/deepspeed python t.py", "python"),
        ("conda run -p /envs/deepspeed python t.py", "python"),
        ("time -p python t.py", "python"),
        ("sudo pip install deepspeed", "sudo"),
    ],
)
def test_a_wrapper_runs_only_the_program_after_its_own_options(line, program):
    assert [call.program for call in traced(line).calls] == [program]


@hypothesis.given(
    strategies.lists(
        strategies.sampled_from(sorted({"\n", *" ".join(KNOWN).split()})),
        max_size=12,
    )
)
@properties.seeded(300)
def test_any_jumble_of_words_can_be_followed(words):
    trace = traced(" ".join(words))
    for call in trace.calls:
        assert call.words
        exit_codes.hidden_by(trace, call)
