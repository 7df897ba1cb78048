"""Fixtures for tests on the cluster in KUBECONFIG. Each test has a namespace of its own, so they run in parallel.

These variables describe the cluster. A test that needs one that is unset is skipped, or fails in CI.

TEST_IMAGE_TAG         The tag under which the images of images.txt were loaded; by default `test`.
TEST_PODS_ROUTABLE     Set it if the host can reach pod and Service addresses. Otherwise ports are forwarded.
TEST_VOLUME_DIR        A directory that the node shares with the host, for a cluster with no storage provisioner.
TEST_HOST_ADDRESS      An address of the host that pods can reach.
TEST_KILL_API_SERVER   A command that kills the API server, which then comes back.
TEST_SIGNAL_COMPONENT  A command that takes a signal and a component, such as `STOP kubelet`.
"""

import os
import shlex
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.cluster.exporter import Exporter
from tests.cluster.monitoring import Alertmanager, Prometheus, Webhook
from tests.cluster.namespace import Namespace
from tests.cluster.postgres import Postgres
from tests.cluster.processes import Host

WITNESSES = pytest.StashKey[list]()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.cluster)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Adds pods, events and logs to the report of a failure, while they still exist."""
    report = yield
    if report.failed and report.when != "teardown":
        for witness in item.stash.get(WITNESSES, []):
            report.sections.extend(witness.diagnostics())
    return report


def cluster_setting(name):
    if not os.environ.get(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not set")
    return os.environ[name]


@pytest.fixture
def keep(request):
    """Takes a resource: a failure shows its `diagnostics()`, and the end of the test calls its `close()`."""
    with ExitStack() as stack:

        def add(resource):
            request.node.stash.setdefault(WITNESSES, []).append(resource)
            return stack.enter_context(closing(resource))

        yield add


@pytest.fixture
def host(keep, tmp_path):
    return keep(Host(tmp_path))


@pytest.fixture
def new_namespace(keep, host):
    return lambda: keep(Namespace(host))


@pytest.fixture
def namespace(new_namespace):
    return new_namespace()


@pytest.fixture
def run_exporter(host, namespace):
    """Starts `restart-loss run ARGUMENTS...` on the host, watching the test's namespace. It needs no image."""

    def run(*arguments, env=None, wait=True):
        exporter = Exporter.on_host(host, ["--namespace", namespace.name, *arguments], env or {})
        return exporter.wait_ready() if wait else exporter

    return run


@pytest.fixture
def webhook():
    with closing(Webhook()) as receiver:
        yield receiver


@pytest.fixture
def alertmanager_config(webhook):
    """Sends every alert to the webhook at once. Override it to test other routing."""
    return {
        "route": {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "test", "webhook_configs": [{"url": webhook.url}]}],
    }


@pytest.fixture
def alertmanager(host, alertmanager_config):
    return Alertmanager(host, alertmanager_config)


@pytest.fixture
def prometheus(host, namespace, alertmanager):
    return Prometheus(host, namespace, alertmanager)


@pytest.fixture
def host_address():
    return cluster_setting("TEST_HOST_ADDRESS")


@pytest.fixture
def postgres(keep, host_address):
    return keep(Postgres(host_address))


@pytest.fixture
def kill_api_server():
    """Mark a test that uses this `disruptive`."""
    command = shlex.split(cluster_setting("TEST_KILL_API_SERVER"))
    yield lambda: subprocess.run(command, check=True)
    # Their watches back off for longer after each kill, which would leave the next test waiting a minute for them.
    if signal := shlex.split(os.environ.get("TEST_SIGNAL_COMPONENT", "")):
        for component in ("kube-controller-manager", "kube-scheduler"):
            subprocess.run([*signal, "KILL", component], check=False)


@pytest.fixture
def signal_component():
    """Mark a test that uses this `disruptive`. Whatever it leaves stopped is continued when it ends."""
    command = shlex.split(cluster_setting("TEST_SIGNAL_COMPONENT"))
    stopped = set()

    def send(signal, component):
        subprocess.run([*command, signal, component], check=True)
        (stopped.add if signal == "STOP" else stopped.discard)(component)

    yield send
    for component in list(stopped):
        send("CONT", component)
