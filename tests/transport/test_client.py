import json
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_loss.errors import UserError
from restart_loss.kube import client, credentials
from restart_loss.kube.client import PODS, ApiError, Resource, connect
from restart_loss.kube.http_response import ResponseParser
from restart_loss.sources.kubernetes.watches import Watches
from tests.transport.fake_cluster import FakeCluster

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
WATCH = {"watch": "true", "resourceVersion": "1", "timeoutSeconds": 1}


def refusal(call):
    with pytest.raises(UserError) as caught:
        call()
    assert str(caught.value).isprintable()
    return str(caught.value)


def check(namespace="shop"):
    Watches(connect(None), (namespace,), "", print).check()


@pytest.fixture
def service_account(tmp_path, monkeypatch, cluster, certificate):
    shutil.copy(certificate[0], tmp_path / "ca.crt")
    (tmp_path / "token").write_text("first\n")
    (tmp_path / "namespace").write_text("own\n")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.server_port))
    return tmp_path


def test_the_namespace_is_the_contexts(api):
    assert (api.namespace, connect("bare").namespace) == ("shop", "default")


def test_json_goes_both_ways(api, cluster):
    path = Resource("secrets").path("shop", "handover")
    assert api.merge_patch(path, {"data": {"a": None}}) == {"data": {"a": None}}
    assert api.post(path, {"b": 1}) == {"b": 1}
    assert [(r.method, r.name, r.headers["Content-Type"]) for r in cluster.requests] == [
        ("PATCH", "handover", "application/merge-patch+json"),
        ("POST", "handover", "application/json"),
    ]


def test_a_pod_uses_its_rotated_token(service_account, cluster):
    api = connect(None)
    api.get(PODS.path(api.namespace))
    (service_account / "token").write_text("second")
    api.stream(PODS.path("own"), WATCH).close()
    assert api.namespace == "own"
    assert [r.headers["Authorization"] for r in cluster.requests] == ["Bearer first", "Bearer second"]


def test_a_pod_does_not_pay_for_the_kubernetes_package(service_account):
    program = f"""
import pathlib, sys
from restart_loss.kube import client, credentials
from restart_loss.sources.kubernetes import watches
credentials.SERVICE_ACCOUNT = pathlib.Path({str(service_account)!r})
watches.Watches(client.connect(None), ("own",), "", print).check()
assert "kubernetes" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_pod_without_a_token_is_told_to_mount_one(service_account):
    (service_account / "token").unlink()
    assert "mount its token" in refusal(check)


def test_a_refused_token_is_read_again(api, cluster, kubeconfig):
    cluster.fault = lambda r: r.headers["Authorization"] != "Bearer second" and (401, {})
    assert "refused the credentials: log in again" in refusal(check)
    kubeconfig({"token": "second"})
    assert api.get(PODS.path("shop"))["items"] == []


def test_a_credential_plugin_is_run(kubeconfig, cluster):
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "minted"}})
    kubeconfig({"exec": {"apiVersion": version, "command": "echo", "args": [answer]}})
    check()
    assert {r.headers["Authorization"] for r in cluster.requests} == {"Bearer minted"}


def test_a_credential_plugin_is_run_again_when_its_token_has_expired(kubeconfig, cluster, tmp_path):
    version, token, plugin = "client.authentication.k8s.io/v1", tmp_path / "token", tmp_path / "plugin.py"
    plugin.write_text(f"""
import json
status = {{"token": open({str(token)!r}).read(), "expirationTimestamp": "2001-01-01T00:00:00Z"}}
print(json.dumps({{"apiVersion": {version!r}, "kind": "ExecCredential", "status": status}}))
""")
    kubeconfig({"exec": {"apiVersion": version, "command": sys.executable, "args": [str(plugin)]}})
    token.write_text("first")
    api = connect(None)
    api.get(PODS.path("shop"))
    token.write_text("second")
    api.get(PODS.path("shop"))
    assert [r.headers["Authorization"] for r in cluster.requests] == ["Bearer first", "Bearer second"]


def test_plain_http_works_as_with_kubectl_proxy(kubeconfig):
    with closing(FakeCluster()) as plain:
        kubeconfig(server=plain.url)
        check()
        assert len(plain.asked("pods")) == 2


def test_both_requests_and_streams_go_through_the_kubeconfigs_proxy(kubeconfig, cluster):
    with closing(FakeCluster()) as proxy:
        proxy.tunnel_to = cluster
        kubeconfig(**{"proxy-url": proxy.url.replace("//", "//me:secret@")})
        check()
        connect(None).stream(PODS.path("shop"), WATCH).close()
    assert len(cluster.asked("pods")) == 3
    tunnels = [(request.resource, request.headers["proxy-authorization"]) for request in proxy.requests]
    assert tunnels == [(f"127.0.0.1:{cluster.server_port}", "Basic bWU6c2VjcmV0")] * 3


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_an_unknown_authority_is_refused_unless_the_kubeconfig_says_otherwise(kubeconfig, cluster):
    kubeconfig(**{"certificate-authority": None})
    assert "check the certificate authority" in refusal(check)
    assert "check the certificate authority" in refusal(lambda: connect(None).watch(PODS.path("shop"), WATCH))
    assert "check the certificate authority" in refusal(lambda: connect(None).stream(PODS.path("shop"), WATCH))
    assert not cluster.requests
    kubeconfig(**{"certificate-authority": None, "insecure-skip-tls-verify": True})
    check()


def test_a_certificate_for_another_name_is_refused(kubeconfig, cluster):
    kubeconfig(**{"tls-server-name": "other.test"})
    assert "mismatch" in refusal(check)
    assert "mismatch" in refusal(lambda: connect(None).watch(PODS.path("shop"), WATCH))
    assert "mismatch" in refusal(lambda: connect(None).stream(PODS.path("shop"), WATCH))
    assert not cluster.requests


def test_an_unreachable_cluster_gets_one_line(kubeconfig):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unused.getsockname()[1]}"
        kubeconfig(server=server)
        assert refusal(check).startswith(f"Cannot reach the cluster at {server} (Connection refused): check")


@pytest.mark.parametrize(
    ("verb", "namespace", "expected"),
    [
        ("list", "shop", "Not allowed to list pods in namespace shop: grant `list` on `pods` in a Role"),
        ("watch", "shop", "Not allowed to watch pods in namespace shop: grant `watch` on `pods` in a Role"),
        ("list", "", "Not allowed to list pods across the cluster: grant `list` on `pods` in a ClusterRole"),
    ],
)
def test_a_missing_verb_is_named(api, cluster, verb, namespace, expected):
    cluster.fault = lambda r: ("watch" in r.query) == (verb == "watch") and (403, {})
    assert refusal(lambda: check(namespace)).startswith(expected)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ((400, {"message": "unable to parse\n\x1b[2Jrequirement"}), "check the namespace and selector"),
        ((200, b"<html>Sign in</html>"), "check that it is an API server"),
        ((302, b"", {"Location": "/login"}), "answered 302"),
        ((200, b" " * 5000), "is over"),
    ],
)
def test_other_answers_get_one_line(api, cluster, monkeypatch, answer, expected):
    monkeypatch.setattr(client, "MAX_ANSWER_BYTES", 4096)
    cluster.fault = lambda request: answer
    assert expected in refusal(check)


@pytest.mark.parametrize("method", ["stream", "watch"])
def test_retry_after_is_passed_on(api, cluster, method):
    cluster.fault = lambda request: (429, {}, {"Retry-After": "7"})
    with pytest.raises(ApiError) as caught:
        getattr(api, method)(PODS.path("shop"), WATCH)
    assert (caught.value.status, caught.value.retry_after) == (429, 7)


def test_a_watch_without_chunks_gives_what_has_arrived_and_breaks_on_silence(api, cluster):
    cluster.fault = lambda request: (200, b"{}\n", {"Content-Length": 1000})
    with closing(api.watch(PODS.path("shop"), WATCH)) as stream:
        assert (stream.read(30), stream.over) == (b"{}\n", False)
        assert (stream.read(0.05), stream.over, stream.broken) == (b"", True, True)


def test_faults_in_the_kubeconfig_get_one_line_without_its_secrets(kubeconfig):
    path = kubeconfig()
    assert "has no context 'prod'" in refusal(lambda: connect("prod"))
    for text in ("users: [{token: hunter2", "# Empty.", "- hunter2"):
        path.write_text(text)
        assert "kubectl config" in (message := refusal(check))
        assert "hunter2" not in message
    path.unlink()
    assert "set KUBECONFIG" in refusal(check)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.lists(st.sampled_from([b"\r\n", b"\r", b"\n", b"0", b"1", b"line"]), min_size=1).map(b"".join)),
    st.integers(1, 60),
)
def test_chunks_are_undone_wherever_the_reads_end(chunks, step):
    wire = CHUNKED + b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)
    parser = ResponseParser()
    assert b"".join(parser.feed(wire[at : at + step]) for at in range(0, len(wire), step)) == b"".join(chunks)
    assert (parser.status, parser.ended) == (200, False)
    assert (parser.feed(b"0\r\n\r\n"), parser.ended) == (b"", True)


@pytest.mark.parametrize(
    ("answer", "body", "is_whole"),
    [
        (CHUNKED + b"2\r\nab\r\n0\r\n\r\n", b"ab", True),
        (CHUNKED + b"2\r\nab\r\n", b"ab", False),
        (CHUNKED + b"2\r\nab\r\nno size\r\n", b"ab", False),
        (b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nab", b"ab", True),
        (b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\nab", b"ab", False),
        (b"HTTP/1.0 200 OK\r\n\r\nab", b"ab", True),
    ],
)
def test_a_stream_is_whole_only_if_its_framing_says_so(answer, body, is_whole, answering):
    with closing(answering(answer).stream("/", {})) as stream:
        assert stream.read_all(100, 10) == body
        assert (stream.ended, stream.broken) == (is_whole, not is_whole)


def test_an_answer_that_is_not_http_is_refused(answering):
    assert "not HTTP" in refusal(lambda: answering(b"SSH-2.0-OpenSSH_9.2\r\n").stream("/", {}))


@pytest.fixture
def answering(kubeconfig):
    """Connects to a server that sends these bytes and hangs up."""

    def answer_once(answer):
        with listener.accept()[0] as connection:
            connection.recv(2**16)
            connection.sendall(answer)

    def connect_to(answer):
        threading.Thread(target=answer_once, args=[answer], daemon=True).start()
        kubeconfig(server=f"http://127.0.0.1:{listener.getsockname()[1]}")
        return connect(None)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield connect_to
