from dist_test._results import credentials, private_logs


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
