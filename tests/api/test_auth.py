"""The token, the Host header, and hashed ids."""

import hmac
import json
import time
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest

from restart_loss.config import Settings
from restart_loss.errors import UserError
from restart_loss.evidence import RunDetails, RunEvent
from restart_loss.judge.shared_state import may_be_a_fixed_path
from restart_loss.outputs.api.auth import Auth
from restart_loss.outputs.serializers import everything_json
from restart_loss.outputs.views.lists import Filter, verdicts
from restart_loss.outputs.views.read_model import ReadModel, WorkloadFilter
from restart_loss.outputs.views.run_detail import run_detail
from restart_loss.pipeline.id_hashing import evidence_hasher, id_hasher
from restart_loss.service.runtime import Runtime
from restart_loss.service.web import Web
from tests.api.serving import served
from tests.judge.scene import AGENT, Scene
from tests.programs import ROOT
from tests.replaying import load, replay, replayed_pipeline
from tests.servers import free_port

TOKEN = "s3cret:t\u00f6ken"
KEY = "0123456789abcdef"
RECORDINGS = ROOT / "tests/recordings/incidents"


@pytest.fixture(scope="module")
def open_to_the_cluster():
    """The real server, with OTLP on it, listening on every interface."""
    runtime = Runtime(Settings(api_address=f":{free_port()}", metrics_address="127.0.0.1:0", api_token=f"{TOKEN}\n"))
    web = Web(runtime)
    web.start()
    with httpx.Client(base_url=web.api_url, trust_env=False, timeout=60) as client:
        yield client
    web.stop()


def test_without_the_token_only_health_answers(open_to_the_cluster):
    client = open_to_the_cluster
    documented = client.get("/openapi.json", auth=("", TOKEN)).json()["paths"]
    others = ["/", "/page/main.js", "/openapi.json", "/v1/logs", "/v1/traces", "/docs", "/healthz/", "/%68ealthz/x"]
    wrong = ["", "Bearer", "Bearer s3cret", "Basic !!!", "Basic Og==", f"Token {TOKEN}", f"Bearer {TOKEN}x"]
    for path in [*documented, *others]:
        assert {client.request(method, path).status_code for method in ("GET", "HEAD", "POST", "OPTIONS")} == {401}
    for authorization in wrong:
        assert client.get("/api/v1/runs", headers={"Authorization": authorization.encode()}).status_code == 401
    assert client.get("/api/v1/runs", params={"token": TOKEN}).status_code == 401
    assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]


def test_a_sender_with_a_large_body_reads_the_refusal():
    with served(Scene(), api_token=TOKEN) as api, closing(HTTPConnection(api.url.removeprefix("http://"))) as sender:
        sender.request("POST", "/v1/logs", bytes(8 * 2**20), {"Connection": "close"})
        assert sender.getresponse().status == 401


def test_the_token_is_taken_as_a_bearer_token_or_a_password(open_to_the_cluster):
    client, bearer = open_to_the_cluster, {"Authorization": f"bearer {TOKEN}".encode(), "Host": "restart-loss.ops"}
    assert client.get("/api/v1/runs", headers=bearer).json() == {"runs": [], "next": None}
    assert client.post("/v1/logs", headers=bearer, json={}).status_code == 200
    assert client.get("/", auth=("anyone", TOKEN)).status_code == 200


@pytest.mark.parametrize("address", [":10098", "0.0.0.0:10098", "[::]:10098", "10.0.0.1:10098", "localhost.example:1"])
@pytest.mark.parametrize("token", [None, "", " \n"])
def test_it_does_not_listen_beyond_loopback_without_a_token(address, token):
    with pytest.raises(UserError, match="needs a token"):
        Auth(Settings(api_address=address, api_token=token))


def test_on_loopback_the_host_header_must_name_loopback(deploy):
    def statuses(*hosts):
        return {deploy.http.get("/api/v1/runs", headers={"Host": host}).status_code for host in hosts}

    assert statuses("localhost", "LOCALHOST:54321", "127.0.0.1:1", "[::1]:10098", "[::1]") == {200}
    assert statuses(
        "example.com", "localhost.example.com:10098", "127.0.0.1.example.com", "localhost:1@example.com"
    ) == {403}


@pytest.mark.parametrize("name", ["four-outcomes", "fastapi-uvicorn", "mcp-2.x", "langgraph-dev"])
def test_hashed_ids_change_no_verdict_and_are_kept_nowhere(name):
    records, hashed = load(RECORDINGS / f"{name}.jsonl.gz"), id_hasher(Settings(id_hash_key=KEY))
    runs = replay(records)["runs"]
    pipeline = replayed_pipeline(records, id_hash_key=KEY)

    def summary(run, name):
        return name, run["outcome"], run["certainty"], run["replay"], run["tools"]

    shown = everything_json(pipeline.engine)["runs"]
    assert runs
    assert sorted(summary(run, run["id"]) for run in shown) == sorted(summary(run, hashed(run["id"])) for run in runs)
    stored = repr(pipeline.engine.take_unsaved()[0])
    read_model = ReadModel(pipeline.engine, pipeline.health, Runtime(Settings()).lock, hashed)
    for run in runs:
        assert run["id"] not in stored
        assert hashed(run["id"]) in stored
        assert (
            run_detail(read_model, run["id"], WorkloadFilter())
            == run_detail(read_model, hashed(run["id"]), WorkloadFilter())
            is not None
        )
        assert run["id"] not in json.dumps(run_detail(read_model, run["id"], WorkloadFilter()))
        assert len(verdicts(read_model, Filter(search=run["id"]))) == 1


def test_whatever_could_hold_an_id_is_hashed():
    about = RunDetails("for job_123", "root_456", "old_789", "s3://job_123", True, "pay:job_123", "job_123/pay")
    run_events = [RunEvent(AGENT, time.time(), run, "started", "events", about=about) for run in ("job_123", "")]
    seen, idless = evidence_hasher(Settings(id_hash_key=KEY))(run_events)
    assert not any(run in repr(seen) for run in ("job_123", "root_456", "old_789"))
    assert seen.about.parent == "h_" + hmac.new(KEY.encode(), b"root_456", "sha256").hexdigest()[:32]
    assert (seen.about.tool, idless.run) == ("pay:{id}", "")


def test_a_hash_is_a_plain_word_only_if_its_id_is():
    hashed = id_hasher(Settings(id_hash_key=KEY))
    assert [may_be_a_fixed_path(hashed(run)) for run in ("summary", "job1", "job_a")] == [True, False, False]


@pytest.mark.parametrize(("key", "recorded", "words"), [("short", False, "at least 16"), (KEY, True, "recording")])
def test_a_weak_key_and_a_recording_are_refused(tmp_path, key, recorded, words):
    with pytest.raises(UserError, match=words):
        Runtime(Settings(id_hash_key=key, record=tmp_path / "recording.jsonl" if recorded else None))
    assert not list(tmp_path.iterdir())
