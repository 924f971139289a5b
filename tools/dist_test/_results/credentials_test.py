import json

import pytest

from dist_test._results import credentials

SECRET = "s3cr3tV4lue"


def read(value):
    return credentials.Redactor().read(value)


@pytest.mark.parametrize(
    "name",
    """HF_TOKEN HUGGING_FACE_HUB_TOKEN HF_TOKEN_READ WANDB_API_KEY OPENAI_KEY AWS_SECRET_ACCESS_KEY
    AWS_ACCESS_KEY_ID PGPASSWORD MYSQL_PWD DB_PASS SECRET_KEY_BASE GITHUB_PAT clientSecret apiKey
    Authorization X-Api-Key AZURE_STORAGE_KEY SLACK_WEBHOOK_URL hub_token""".split(),  # noqa: SIM905
)
def test_a_value_is_hidden_by_its_name(name):
    assert read({"name": name, "value": SECRET}) == {"name": name, "value": "REDACTED"}
    assert read({name: SECRET}) == {name: "REDACTED"}


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:{}@db:5432/x",
        "redis://:{}@cache",
        "mysql://app:{}/@x@db/x",
        "https://me@example.com:{}@example.com/simple",
        "git clone https://{}0123456789@example.com/a.git",
        "https://example.com/a?sv=1&sig={}&se=2",
        "https://example.com/a?X-Amz-Signature={}",
        "--hf-token={}",
        "python a.py --lr 1 --api_key {} --epochs 2",
        "python a.py --password \\\n  '{} and more'",
        'export WANDB_API_KEY="{}"; python a.py',
        "python a.py logger.api_key={}",
        "--env=HF_TOKEN={}",
        "Server=db;Password={};Port=1",
        "curl -H 'Authorization: Bearer {}' example.com",
        "curl -s -u me:{} example.com",
        "docker login -u me -p {} example.com",
        "wandb login {}",
        "db:\n  password: {}\n",
        "env:\n- name: HF_TOKEN\n  value: {}\n",
        "[default]\naws_secret_access_key = {}\n",
        'os.environ["HF_TOKEN"] = "{}"',
        'run --config \'{{"token":"{}"}}\'',
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----",
        "login hf_{}abcdefghijklmnop",
    ],
)
def test_a_credential_inside_text_is_hidden(text):
    (hidden,) = read([text.format(SECRET)])
    assert SECRET not in hidden
    assert hidden.startswith(text.partition("{}")[0].format().removesuffix("hf_"))


@pytest.mark.parametrize(
    "value",
    [
        {"name": "TOKENIZERS_PARALLELISM", "value": "false"},
        {"name": "HF_TOKEN_PATH", "value": "token.txt"},
        {"name": "GOOGLE_APPLICATION_CREDENTIALS", "value": "/var/keys/key.json"},
        {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}},
        {"secretName": "hub", "topologyKey": "kubernetes.io/hostname", "key": "gpu"},
        ["--max_tokens", "512", "--tokenizer", "gpt2", "--eos_token", "</s>", "--pad_token=pad"],
        ["--use_auth_token", "--label_key", "label", "--token_dropout=0.1", "--token=$(HF_TOKEN)"],
        ["sh", "-c", 'train --max_new_tokens 512 --token "$HF_TOKEN" --token_pooling mean'],
        ["https://example.com:8443/a@b?page=2", "ssh://git@example.com/a", "oci://a:v1@sha256:01"],
        ["token = tokenizer(text)\nfor token in tokens: pass\n", "Basic training"],
    ],
)
def test_what_is_plainly_no_credential_stays(value):
    assert read(value) == value


def test_an_argument_is_hidden_by_the_flag_before_it():
    words = ["--password", "1234", "--param", "hf_token=a b", "--literal", "db:password=x"]
    assert read(words)[1::2] == ["REDACTED", "hf_token=REDACTED", "db:password=REDACTED"]


def test_an_applied_configuration_is_read_as_the_object_that_it_is():
    applied = {"env": [{"name": "HF_TOKEN", "value": "abc"}, {"name": "LR", "value": "3"}]}
    (hidden,) = read({"last-applied-configuration": json.dumps(applied)}).values()
    assert [entry["value"] for entry in json.loads(hidden)["env"]] == ["REDACTED", "3"]


def test_what_was_found_is_hidden_elsewhere_unless_it_is_also_a_name(tmp_path):
    env = [{"name": "HF_TOKEN", "value": SECRET}, {"name": "DB_PASSWORD", "value": "postgres"}]
    redactor = credentials.Redactor([{"name": "postgres-test", "env": env}])
    assert redactor.hide(f"postgres-test said {SECRET}") == "postgres-test said REDACTED"
    (tmp_path / "log").write_bytes(b"\xff " + SECRET.encode() + b"\n")
    redactor.hide_in_file(tmp_path / "log")
    assert (tmp_path / "log").read_bytes() == b"\xff ***********\n"


def test_a_binary_secret_is_hidden_where_runc_quotes_it():
    message = r"""environment variable value can't contain null(\x00): "K={}": unknown"""
    quoted = message.format(rf"a\x00\"{SECRET}")
    assert credentials.Redactor().hide(quoted) == message.format("REDACTED")
