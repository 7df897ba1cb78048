"""Runs the ```sh blocks of the manual's pages in one shell, and compares their ```text blocks with what is printed."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress

from tests.cluster import manifests
from tests.docs.pages import tokens_of
from tests.programs import ROOT, require
from tests.servers import free_port

# Run ids, lesson ids, dates and times.
VARYING = re.compile(
    r"job_[0-9a-f]{12}|[0-9a-f-]{36}|(?<=lesson )[0-9a-f]{6}|( on )?\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?",
)
LOCAL_PORTS = {"8001": "PROXY_PORT", "9090": "PROMETHEUS_PORT", "9093": "ALERTMANAGER_PORT", "10098": "API_PORT"}
SECONDS = 420


def blocks(page, language):
    tokens = tokens_of((ROOT / page).read_text())
    return [token.content for token in tokens if token.type == "fence" and token.info == language]


def commands(*pages):
    """Leaves out the making of clusters and images, which the tests are given."""
    script = "".join(block for page in pages for block in blocks(page, "sh"))
    return re.sub(r"(?m)^(docker|kind) .*\n", "", script)


def replace(text, old, new):
    assert old in text
    return text.replace(old, new)


def comparable(text):
    return " ".join(VARYING.sub("", text).split())


class Reader:
    """Changes only what belongs to this cluster: the images, the namespace and the local ports."""

    def __init__(self, namespace, folder, namespace_in_pages):
        require("prometheus"), require("alertmanager", "prometheus-alertmanager"), require("curl"), require("jq")
        self._namespace, self._folder = namespace, folder
        self._namespace_in_pages = namespace_in_pages
        self._ports = {port: str(free_port()) for port in LOCAL_PORTS}
        self.printed = ""

    def run(self, script):
        for name in ("k8s", "examples", "alerts"):
            shutil.copytree(ROOT / name, self._folder / name)
        for path in self._folder.rglob("*.yaml"):
            path.write_text(re.sub(r"(?<=image: )(restart-loss|extractor):\S+", _test_image, path.read_text()))
        kubeconfig, log = self._folder / "kubeconfig", self._folder / "output"
        kubeconfig.write_text(self._namespace.kubectl("config", "view", "--minify", "--flatten"))
        env = os.environ | {"KUBECONFIG": str(kubeconfig), "TMPDIR": str(self._folder), "no_proxy": "127.0.0.1"}
        env |= {variable: self._ports[port] for port, variable in LOCAL_PORTS.items()}
        script = f"kubectl config set-context --current --namespace {self._namespace.name}\n{self._adapted(script)}"

        with log.open("w") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "start_new_session": True}
            shell = subprocess.Popen(["bash", "-ec", script], cwd=self._folder, env=env, **options)
            with suppress(subprocess.TimeoutExpired):
                shell.wait(SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        self.printed = log.read_text()
        assert shell.wait() == 0, self.printed

    def saw(self, line):
        """A line that ends with `...` is the beginning of a longer one."""
        return comparable(self._adapted(line).removesuffix("...")) in comparable(self.printed)

    def check_output(self, *pages):
        lines = [line for page in pages for block in blocks(page, "text") for line in block.splitlines()]
        assert lines
        assert not [line for line in lines if not self.saw(line)], self.printed

    def _adapted(self, text):
        ports = "|".join(self._ports)
        text = re.sub(rf"(127\.0\.0\.1:|restart-loss )({ports})", lambda m: m[1] + self._ports[m[2]], text)
        before = r"NS=|-n |namespaces/|permissions |monitoring/start "
        name = self._namespace_in_pages
        text = re.sub(rf"({before}){name}\b", rf"\g<1>{self._namespace.name}", text)
        return re.sub(rf"(?<!\S){name}/", f"{self._namespace.name}/", text)


def _test_image(match):
    return manifests.image(match[1])
