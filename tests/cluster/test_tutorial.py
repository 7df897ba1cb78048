"""The tutorial's commands, as they are printed."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress

from tests.cluster import manifests
from tests.programs import ROOT, require
from tests.servers import free_port

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
VARYING = re.compile(r"job_[0-9a-f]{12}|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|\d\d:\d\d| on \d{4}-\d\d-\d\d")


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```$", TUTORIAL, re.MULTILINE | re.DOTALL))


def comparable(text):
    return " ".join(VARYING.sub("", text).split())


def test_the_tutorial_goes_from_a_page_to_the_fix(namespace, tmp_path):
    """Only what belongs to this cluster is changed: the images, the namespace and the local ports."""
    require("prometheus"), require("curl")
    ports = {port: free_port() for port in ("8001", "9090", "10098")}

    def adapted(text):
        text = re.sub(r"(127\.0\.0\.1:|--port |restart-loss )(8001|9090|10098)", lambda m: f"{m[1]}{ports[m[2]]}", text)
        text = re.sub(r"image: (restart-loss|extractor):\S+", lambda m: f"image: {manifests.image(m[1])}", text)
        return re.sub(r"\bdefault/", f"{namespace.name}/", text)

    for folder in ("k8s", "examples", "alerts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for path in tmp_path.rglob("*.yaml"):
        path.write_text(adapted(path.read_text()))
    namespace.provide_volumes("restart-loss-ledger", "extractor-checkpoints")
    (tmp_path / "kubeconfig").write_text(namespace.kubectl("config", "view", "--minify", "--flatten"))
    env = os.environ | {"KUBECONFIG": str(tmp_path / "kubeconfig"), "TMPDIR": str(tmp_path), "no_proxy": "127.0.0.1"}
    script = f"kubectl config set-context --current --namespace {namespace.name}\n{adapted(blocks('bash'))}"

    with (tmp_path / "output").open("w") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "start_new_session": True}
        shell = subprocess.Popen(["bash", "-ec", script], cwd=tmp_path, env=env, **options)
        with suppress(subprocess.TimeoutExpired):
            shell.wait(280)
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (tmp_path / "output").read_text()

    assert shell.wait() == 0, printed
    for line in adapted(blocks("text")).splitlines():
        assert line == "..." or comparable(line) in comparable(printed), printed
    assert re.search(r'"status":"(running|done)"}$', printed.rstrip()), printed
