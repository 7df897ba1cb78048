"""Kubeconfigs and credential plugins, compared with the real kubectl."""

import json
import subprocess
import sys
import time

import pytest
import yaml
from urllib3.util import parse_url

from restart_loss.errors import UserError
from restart_loss.kube import credential_plugin
from restart_loss.kube.client import PODS, ApiError, connect
from restart_loss.kube.proxy import proxy_to
from tests.programs import require
from tests.transport.test_client import WATCH

VERSION = "client.authentication.k8s.io/v1"


def kubectl(tmp_path, *arguments):
    command = [require("kubectl"), f"--cache-dir={tmp_path}/cache", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def defining(name, port, **more):
    return more | {
        "clusters": [{"name": name, "cluster": {"server": f"https://127.0.0.1:{port}"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "namespace": f"of-{port}"}}],
    }


A, B = defining("a", 1, **{"current-context": "a"}), defining("b", 2, **{"current-context": "b"})
MERGES = {
    "the first current context": ([A, B], 1),
    "an empty second file": ([A, b""], 1),
    "a first file of comments": ([b"# None yet.\n", B], 2),
    "a missing file": ([None, B], 2),
    "an empty current context": ([A | {"current-context": ""}, B], 2),
    "a file that only chooses": ([{"current-context": "b"}, A, B], 2),
    "a name defined twice": ([defining("b", 3), B], 3),
    "null lists": ([{"clusters": None, "contexts": None, "users": None}, B], 2),
    "utf-16": ([yaml.safe_dump(A).encode("utf-16"), B], 1),
    "json with tabs": ([json.dumps(A, indent="\t").encode(), B], 1),
}


@pytest.mark.parametrize("name", MERGES)
def test_the_cluster_is_the_one_that_kubectl_chooses(name, tmp_path, monkeypatch):
    contents, port = MERGES[name]
    for number, content in enumerate(contents):
        if content is not None:
            (tmp_path / str(number)).write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
    monkeypatch.setenv("KUBECONFIG", ":".join(str(tmp_path / str(number)) for number in range(len(contents))))
    api = connect(None)
    assert (api.server, api.namespace) == (f"https://127.0.0.1:{port}", f"of-{port}")
    chosen = kubectl(tmp_path, "config", "view", "--minify", "-o", "jsonpath={..server} {..namespace}")
    assert chosen == f"{api.server} {api.namespace}"


def test_impersonation_and_the_token_are_sent_as_kubectl_sends_them(kubeconfig, cluster, tmp_path):
    (tmp_path / "token").write_text("from-the-file\n")
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["sre", "dev"], "as-user-extra": {"acme.test/scope": ["a", "b"]}}
    kubeconfig(user | {"token": "old", "tokenFile": "token"})
    path, api = PODS.path("shop"), connect(None)
    kubectl(tmp_path, "get", "--raw", path)
    api.get(path)
    api.stream(path, WATCH).close()
    api.watch(path, WATCH).close()
    theirs, *ours = (
        sorted((name.lower(), value) for name, value in r.header_lines if name.startswith(("Impersonate", "Auth")))
        for r in cluster.requests
    )
    assert len(theirs) == 7
    assert ours == [theirs] * 3


@pytest.fixture
def plugin(kubeconfig, tmp_path):
    """Installs a stand-in plugin with this last line, and gives a function that lists what its runs were told."""
    runs = tmp_path / "runs"

    def install(last_line, **fields):
        script = tmp_path / "plugin"
        script.write_text(f"""#!{sys.executable}
import json, os, sys, time
with open(os.environ["RUNS"], "a") as runs:
    print(os.environ["KUBERNETES_EXEC_INFO"].strip(), file=runs)
def issue(seconds):
    until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))
    status = {{"token": "minted", "expirationTimestamp": until}}
    print(json.dumps({{"apiVersion": {VERSION!r}, "kind": "ExecCredential", "status": status}}))
{last_line}
""")
        script.chmod(0o755)
        usual = {"apiVersion": VERSION, "command": "./plugin", "interactiveMode": "Never"}
        kubeconfig({"exec": usual | {"env": [{"name": "RUNS", "value": str(runs)}]} | fields})
        return lambda: [json.loads(line) for line in runs.read_text().splitlines()]

    return install


def test_a_short_lived_token_is_used_until_it_expires(plugin, cluster, monkeypatch):
    runs, api = plugin("issue(120)"), connect(None)
    for _ in range(3):
        api.get(PODS.path("shop"))
    assert (len(runs()), {r.headers["Authorization"] for r in cluster.requests}) == (1, {"Bearer minted"})
    later = time.time() + 121
    monkeypatch.setattr(time, "time", lambda: later)
    api.get(PODS.path("shop"))
    assert len(runs()) == 2


def test_a_plugin_is_told_what_kubectl_tells_it(plugin, tmp_path):
    runs = plugin("issue(120)", provideClusterInfo=True)
    kubectl(tmp_path, "get", "--raw", PODS.path("shop"))
    connect(None)
    theirs, ours = runs()
    assert theirs["spec"]["cluster"].pop("config", None) is None
    assert ours == theirs


@pytest.mark.parametrize(
    ("last_line", "fields", "words"),
    [
        ("sys.exit('the session is over')", {}, r"plugin exited with 1 \(the session is over\): log in again"),
        ("print('hunter2')", {}, "printed no ExecCredential"),
        ("print('{\"status\": {}}')", {}, "neither a token nor a certificate"),
        ("", {"command": "./absent", "installHint": "Ask\nthe team"}, "absent cannot be run .*: Ask the team"),
    ],
)
def test_a_plugin_that_fails_is_named(plugin, last_line, fields, words):
    plugin(last_line, **fields)
    with pytest.raises(UserError, match=words) as refusal:
        connect(None)
    assert "hunter2" not in str(refusal.value)


def test_a_plugin_that_hangs_later_is_an_outage_that_watches_retry(plugin, monkeypatch):
    plugin("issue(-1)")
    api = connect(None)
    plugin("time.sleep(60)")
    monkeypatch.setattr(credential_plugin, "PLUGIN_SECONDS", 0.2)
    with pytest.raises(ApiError, match="gave no answer"):
        api.get(PODS.path("shop"))


def test_only_an_auth_provider_needs_the_kubernetes_package(kubeconfig, cluster):
    program = """
import sys
from restart_loss.kube import client
client.connect(None).get(client.PODS.path("shop"))
print("kubernetes" in sys.modules)
"""
    token = "e30.e30.signed"  # A JWT that never expires.
    for user, header, imported in (
        ({"username": "me", "password": "word"}, "Basic bWU6d29yZA==", "False"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": token}}}, f"Bearer {token}", "True"),
    ):
        kubeconfig(user)
        assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == imported
        assert cluster.requests[-1].headers["Authorization"] == header


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_direct"),
    [
        ("https://api.acme.test:6443", "", False),
        ("https://api.acme.test:6443", "other.test, .ACME.test", True),
        ("https://api.acme.test:6443", "other.test,*", True),
        ("https://api.acme.test:6443", "acme.test:6443", True),
        ("https://api.acme.test:6443", "acme.test:443,me.test,192.0.2.0/24", False),
        ("https://192.0.2.7", "192.0.2.0/24", True),
        ("https://192.0.2.7", "192.0.2.8,acme.test", False),
        ("https://[2001:db8::1]", "2001:db8::/32", True),
    ],
)
def test_no_proxy_takes_names_ports_and_networks(server, no_proxy, is_direct, monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_to(parse_url(server), None) == (None if is_direct else parse_url("http://proxy.test:3128"))
