from dist_test._results import credentials, private_logs


def test_the_last_lines_are_copied_when_a_run_is_broken_off(tmp_path):
    private = private_logs.PrivateLogs(tmp_path, credentials.Redactor())
    private.path.mkdir()
    with private.copied_as_they_grow():
        (private.path / "a.log").write_text("last words\n")
    private.remove()

    assert (tmp_path / "a.log").read_text() == "last words\n"


def test_a_credential_that_comes_in_two_parts_is_never_copied(tmp_path):
    redactor = credentials.Redactor([{"name": "HF_TOKEN", "value": "hunter2hunter2"}])
    private = private_logs.PrivateLogs(tmp_path, redactor)
    private.path.mkdir()
    copies = []
    for part in ("one\ntoken hunter2", "hunter2\rtwo"):
        with (private.path / "a.log").open("a") as raw:
            raw.write(part)
        private.copy_new_lines()
        copies.append((tmp_path / "a.log").read_bytes())
    private.publish([])
    private.remove()

    assert copies == [b"one\n", b"one\ntoken **************\r"]
    assert (tmp_path / "a.log").read_bytes() == b"one\ntoken **************\rtwo"
