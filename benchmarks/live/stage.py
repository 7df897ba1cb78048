"""A namespace with pods that print what they are told to."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.cluster.exporter import Exporter
from tests.cluster.namespace import Namespace
from tests.cluster.processes import Host

INTO_THE_LOG = "cat > /proc/1/fd/1"


class Stage:
    def __init__(self, host: Host, namespace: Namespace) -> None:
        self.host, self.namespace = host, namespace

    def run_exporter(self, **env: str) -> Exporter:
        """On the host, with its SQLite ledger."""
        return Exporter.on_host(self.host, ["--namespace", self.namespace.name], env).wait_ready()

    def pods(self, count: int = 1) -> list[str]:
        return list(self.namespace.ready_pods("app=app", count))

    def shell(self, pod: str, script: str, lines: Iterable[str] = (), container: str = "app") -> str:
        command = "exec", "--stdin", pod, f"--container={container}", "--", "sh", "-c", script
        return str(self.namespace.kubectl(*command, stdin="".join(line + "\n" for line in lines)))


@contextmanager
def staged() -> Iterator[Stage]:
    with TemporaryDirectory() as folder, closing(Host(Path(folder))) as host, closing(Namespace(host)) as namespace:
        yield Stage(host, namespace)
