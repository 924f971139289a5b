"""The comparison can fail, and hides no more than it must."""

import datetime

import pytest

from e2e.conformance import differences, normaliser, recordings

_UID = "12345678-0000-0000-0000-00000000000"


def transcript(**body):
    return [{"step": "GET pods/a", "code": 200, "body": body}]


@pytest.mark.parametrize(
    ("real", "fake", "field"),
    [
        ({"spec": {"ports": [1, 2]}}, {"spec": {"ports": [1, 3]}}, "body.spec.ports.1"),
        ({"items": [1]}, {"items": [1, 1]}, "body.items"),
        ({"a": None}, {}, "body.a"),
        ({"a": 1}, {"a": True}, "body.a"),
    ],
)
def test_a_difference_passes_only_if_its_own_field_is_listed(real, fake, field):
    pair = transcript(**real), transcript(**fake)
    assert field in differences.complaint(*pair, listed=())
    assert field in differences.complaint(*pair, listed=[field[:-1]])
    assert differences.complaint(*pair, listed=[field]) == ""


def test_a_missing_step_is_a_difference():
    assert differences.complaint(transcript() * 2, transcript(), listed=["body"])


def test_a_listed_difference_that_is_gone_must_leave_the_list():
    assert "No longer different" in differences.complaint(transcript(), transcript(), ["body.a"])


def test_a_row_needs_its_reason():
    page = "| `a.b`, `a.c` | `code`, `body.x` | Why. |\n| `a.d` | `code` |  |"
    assert differences.known(page) == {"a.b": ["code", "body.x"], "a.c": ["code", "body.x"]}


def test_stand_ins_keep_what_is_the_same_and_what_is_not():
    hide = normaliser.Normaliser().value
    objects = [("1", "70"), ("1", "70"), ("1", "95"), ("2", "96")]
    hidden = [hide({"uid": _UID + uid, "resourceVersion": version}) for uid, version in objects]
    assert [tuple(each.values()) for each in hidden] == [
        ("<rv-1>", "<uid-1>"),
        ("<rv-1>", "<uid-1>"),
        ("<rv-2>", "<uid-1>"),
        ("<rv-1>", "<uid-2>"),
    ]


def test_only_the_present_is_hidden():
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    chosen = "2001-02-03T04:05:06Z"
    assert normaliser.Normaliser().value([now, chosen]) == ["<time>", chosen]


def test_recordings_come_back_as_saved_unless_of_another_version(tmp_path):
    path = tmp_path / "cases.json"
    recordings.save(path, {"case": transcript(text="\n é")})
    assert recordings.load(path) == {"case": transcript(text="\n é")}
    path.write_text('{"version": 99}')
    with pytest.raises(ValueError, match="version 99"):
        recordings.load(path)
