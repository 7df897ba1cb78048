"""The settings file as people save it, the environment as Kubernetes sets it, and which of them wins."""

import json

import pytest

from restart_loss.config import Settings
from restart_loss.config.load import load_settings
from restart_loss.errors import UserError

TEXT = """\
# For Zoë's team
namespaces:
  - jobs
  - agents
all_namespaces: false
settle_seconds: 90.5
max_sightings: 250000
log_level: debug
logs:
  routes:
    - /v2/exports/{id}
"""
VALUES = {
    "namespaces": ("jobs", "agents"),
    "all_namespaces": False,
    "settle_seconds": 90.5,
    "max_sightings": 250_000,
    "log_level": "debug",
    "logs": {"routes": ("/v2/exports/{id}",)},
}
SAME = {
    "plain": TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no final newline": TEXT.rstrip(),
    "trailing spaces": TEXT.replace("\n", "  \n"),
    "comments": TEXT.replace("\n", " # why\n"),
    "markers": f"---\n{TEXT}---\n",
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "windows-1252": TEXT.encode("cp1252"),
    "capitals": TEXT.replace("debug", "DEBUG").replace("false", "FALSE"),
    "no for false": TEXT.replace("false", "no"),
    "quoted numbers": TEXT.replace("90.5", '"90.5"').replace("250000", "'250000'"),
    "underscores": TEXT.replace("250000", "250_000"),
    "empty values": TEXT + "selector:\nwebhook:\n  # url: later\n",
    "merge": TEXT.replace("log_level: debug", "<<: {log_level: debug}"),
    "a duration": TEXT.replace("90.5", "1m30s500ms"),
    "a dotted name": TEXT.replace("logs:\n  routes:", "logs.routes:"),
    "one item for a list": TEXT.replace("routes:\n    -", "routes:"),
    "commas for a list": TEXT.replace("\n  - jobs\n  -", " jobs,"),
    "json": json.dumps(VALUES, indent=2),
    "json with tabs": json.dumps(VALUES, indent="\t"),
}
REFUSED = {
    "line 1, .* remove the code fence": f"```yaml\n{TEXT}```\n",
    "line 6, .* no-break space": TEXT.replace("all_namespaces: ", "all_namespaces:\xa0"),
    "line 10, .* not tabs": TEXT.replace("  routes", "\troutes"),
    "line 12, .*'log_level' is given twice": TEXT + "log_level: info\n",
    "log_level in .* 'debug', 'info'": TEXT.replace("debug", "debug."),
    "settle_seconds in .* valid number": TEXT.replace("90.5", "90,5"),
    "retention_hours in .* valid number": "retention_hours: true",
    "max_sightings in .* at least 1,000$": "max_sightings: 5",
    "step_interval_seconds in .* more than 0$": "step_interval_seconds: 0",
    "protect in .* write true or false$": "protect: maybe",
    "logs in .* lines under it$": "logs: 3",
    "log_level in .* write 'debug', 'info', 'warning' or 'error'$": "log_level: loud",
    "workload_labels in .* list at most 20$": "workload_labels: " + ",".join("abcdefghijklmnopqrstu"),
    "webhook.secret is missing": "webhook.url: https://example.com",
    "settle_seconds in .* such as 90s": "settle_seconds: 15x",
    "settle_seconds in .* at most 21,600": "settle_seconds: 7d",
    "namespaces.0 in .* one value": "namespaces: {jobs: all}",
    "logs.routes in .* also given under logs": TEXT + "logs.routes: /a/{id}",
    "'logs.max_stream' .* did you mean logs.max_streams": "logs.max_stream: 5",
    "api_token in .* NO_SUCH_TOKEN is not set": "api_token: ${NO_SUCH_TOKEN}",
    "stores.0.url in .* NO_SUCH_PASSWORD is not set": "stores:\n- url: mysql://u:${NO_SUCH_PASSWORD}@h/db",
    "api_token in .* placeholder": "api_token: $API_TOKEN",
    "id_hash_key in .* placeholder": "id_hash_key: '{{ .Values.key }}'",
    "'logs.route' .* did you mean logs.routes": TEXT.replace("routes", "route"),
    "'settleSeconds' .* did you mean settle_seconds": "settleSeconds: 5",
    "must be one YAML document": f"{TEXT}---\n{TEXT}",
    "one YAML document of `setting: value`": "settle_seconds = 5",
    "is not YAML text": b"\x81\x00\x01",
    "over 1 MiB": "#" * (2**20 + 1),
    "over 100,000 values": "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    def with_file(content="", env=None, **flags):
        path = tmp_path / "settings.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        for name, value in ({"CONFIG": str(path)} | (env or {})).items():
            monkeypatch.setenv(f"RESTART_LOSS_{name}", value)
        return load_settings(**flags)

    return with_file


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it(load, name):
    assert load(SAME[name]) == Settings(**VALUES)


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_by_name(load, message):
    with pytest.raises(UserError, match=message):
        load(REFUSED[message])


def test_units_are_converted_to_that_of_the_name(load):
    text = "settle_seconds: 15m\nretention_hours: 7d\nlog_level: WARN\nlogs.max_line_bytes: 128Ki\nlogs.max_streams: 5"
    settings = load(text, {"NOT_FOUND_WINDOW_SECONDS": "2 hours"})
    assert (settings.settle_seconds, settings.retention_hours, settings.not_found_window_seconds) == (900, 168, 7200)
    assert (settings.log_level, settings.logs.max_line_bytes, settings.logs.max_streams) == ("warning", 131_072, 5)


def test_a_store_takes_the_same_short_forms(load):
    text = "stores:\n  url: a.db\n  table: t\n  columns.id: job\n  states.open: busy\n  poll_seconds: 500ms"
    (store,) = load(text).stores
    assert (store.columns.id, store.states.open, store.poll_seconds) == ("job", ("busy",), 0.5)
    (store,) = load(env={"STORES": '{"url": "a.db", "name": "b"}'}).stores
    assert store.name == "b"


def test_variables_in_the_file_are_expanded_once(load, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "a: ${b} #c\n")
    text = """
        api_token: ${API_TOKEN}
        id_hash_key: $${KEY}
        namespaces: ${env:RESTART_LOSS_TEAMS}
        settle_seconds: ${NO_SUCH_TIME:-2m}
        logs.patterns: [{match: 'paid ${id}'}]
    """
    settings = load(text, {"TEAMS": "a,b"})
    assert settings.api_token.get_secret_value() == "a: ${b} #c"
    assert settings.id_hash_key.get_secret_value() == "${KEY}"
    assert (settings.namespaces, settings.settle_seconds) == (("a", "b"), 120)
    assert settings.logs.patterns == ({"match": "paid ${id}"},)


def test_an_empty_variable_does_not_switch_the_token_off(load, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "")
    with pytest.raises(UserError, match="API_TOKEN is not set, or is empty"):
        load("api_token: ${API_TOKEN}")


def test_a_password_in_the_environment_is_not_expanded(load):
    assert load(env={"API_TOKEN": "x${HOME}"}).api_token.get_secret_value() == "x${HOME}"


def test_a_missing_file_is_refused_and_an_empty_one_is_not(load, tmp_path):
    assert load("# Nothing yet.\n") == Settings()
    with pytest.raises(UserError, match=r"cannot read the settings file .*none\.yaml"):
        load_settings(tmp_path / "none.yaml")


def test_text_that_looks_like_something_else_stays_text(load):
    settings = load("api_token: 0123\nid_hash_key: 1.10\nnamespaces: [no, 2024-01-01]\nretention_hours: 010")
    assert (settings.api_token.get_secret_value(), settings.id_hash_key.get_secret_value()) == ("0123", "1.10")
    assert (settings.namespaces, settings.retention_hours) == (("no", "2024-01-01"), 10)


@pytest.mark.parametrize("content", ["ledger: postgresql://u:hunter2@h/db: x", "api_token: [hunter2]", "key: hunter2"])
def test_no_refusal_shows_a_value(load, content):
    with pytest.raises(UserError) as refusal:
        load(content)
    assert "hunter2" not in str(refusal.value)


def test_flags_beat_the_environment_which_beats_the_file(load):
    env = {"SETTLE_SECONDS": "7", "LOG_LEVEL": "ERROR", "LOGS__MAX_STREAMS": "3", "SELECTOR": ""}
    settings = load(TEXT + "selector: a=b", env, log_level="warning", namespaces=None)
    assert (settings.settle_seconds, settings.log_level, settings.selector) == (7, "warning", "a=b")
    assert (settings.logs.max_streams, settings.logs.routes) == (3, ("/v2/exports/{id}",))
    assert settings.namespaces == ("jobs", "agents")


def test_named_namespaces_narrow_a_weaker_all(load):
    assert not load(env={"ALL_NAMESPACES": "true"}, namespaces=["jobs"]).all_namespaces


@pytest.mark.parametrize("written", ["{}, {}", '["{}", "{}"]'])
def test_a_list_in_a_variable(load, written):
    settings = load(env={"NAMESPACES": written.format("a", "b"), "LOGS__ROUTES": written.format("/a/{id}", "/b/{id}")})
    assert (settings.namespaces, settings.logs.routes) == (("a", "b"), ("/a/{id}", "/b/{id}"))


def test_the_line_break_at_the_end_of_a_secret_is_not_part_of_it(load):
    assert load(env={"API_TOKEN": "token\n"}).api_token.get_secret_value() == "token"


def test_variables_that_are_not_settings_are_let_be(load):
    others = ["SERVICE_HOST", "PORT", "PORT_10097_TCP_ADDR", "API_SERVICE_PORT_HTTP", "SHUTDOWN_SECONDS", "JOBS_URL"]
    (store,) = load("stores: [{url_env: RESTART_LOSS_JOBS_URL}]", dict.fromkeys(others, "x")).stores
    assert store.url_env == "RESTART_LOSS_JOBS_URL"


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"SETTLE_SECOND": "5"}, "did you mean RESTART_LOSS_SETTLE_SECONDS"),
        ({"LOGS_MAX_STREAMS": "5"}, "did you mean RESTART_LOSS_LOGS__MAX_STREAMS"),
        ({"SETTLE_SECONDS": "soon"}, "settle_seconds in the environment"),
        ({"API_TOKEN": "$(API_TOKEN)"}, "api_token in the environment: it is a placeholder"),
        ({"API_TOKEN": "${API_TOKEN}"}, "api_token in the environment: it is a placeholder"),
        ({"NAMESPACES": "[a"}, "RESTART_LOSS_NAMESPACES in the environment: write it as JSON"),
    ],
)
def test_a_bad_variable_is_refused_by_name(load, env, message):
    with pytest.raises(UserError, match=message):
        load(TEXT, env)
