"""A namespace with pods that print what they are told to."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.cluster.exporter import Exporter
from tests.cluster.namespace import Namespace
from tests.cluster.processes import Host
from tests.programs import wait_for

LOG = "/proc/1/fd/1"


class Stage:
    def __init__(self, host: Host, namespace: Namespace) -> None:
        self.host, self.namespace = host, namespace

    def run_exporter(self, **env: str) -> Exporter:
        """On the host, with its SQLite ledger."""
        return Exporter.on_host(self.host, ["--namespace", self.namespace.name], env).wait_ready()

    def pods(self, count: int = 1, of: str = "app") -> list[str]:
        return list(self.namespace.ready_pods(f"app={of}", count))

    def shell(self, pod: str, script: str, container: str = "app") -> str:
        return str(self.namespace.kubectl("exec", pod, f"--container={container}", "--", "sh", "-c", script))

    def upload(self, pod: str, lines: Iterable[str]) -> None:
        """To /tmp/lines. A busy runtime can cut the end off an exec's input, so the size is checked."""
        text = "".join(line + "\n" for line in lines)
        command = "exec", "--stdin", pod, "--container=app", "--", "sh", "-c", "cat > /tmp/lines; wc -c < /tmp/lines"
        wait_for(lambda: self.namespace.kubectl(*command, stdin=text).strip() == str(len(text)), "an upload", 300)

    def say(self, pod: str, lines: Iterable[str]) -> None:
        self.upload(pod, lines)
        self.shell(pod, f"cat /tmp/lines > {LOG}")


@contextmanager
def staged() -> Iterator[Stage]:
    with TemporaryDirectory() as folder, closing(Host(Path(folder))) as host, closing(Namespace(host)) as namespace:
        yield Stage(host, namespace)
