"""A new user's path, with the commands as they are printed: installing, a page for FastAPI, and then Celery."""

import re

import pytest
import yaml

from tests.cluster import manifests
from tests.cluster.job_runners import Redis
from tests.cluster.manual import SECONDS, Reader, blocks, commands, replace

PAGES = "docs/install.md", "docs/guides/fastapi.md", "docs/guides/celery.md"


@pytest.mark.timeout(SECONDS + 60)
def test_the_guides_lead_to_a_page_for_fastapi_and_for_celery(namespace, tmp_path, keep, host_address):
    registry, tag = re.fullmatch(r"(.*)/reports:(.*)", manifests.image("reports")).groups()
    script = replace(commands(*PAGES), "registry.example.com", registry).replace("0.1.0", tag)
    # The cluster may be unable to pull Redis, and it has no Prometheus Operator.
    script = replace(script, "redis://redis:6379/0", keep(Redis(host_address)).url)
    script = replace(script, "kubectl -n $NS create deployment redis ", "# ")
    (with_the_operator,) = (block for block in blocks(PAGES[0], "sh") if "monitoring.enabled" in block)
    script = replace(script, with_the_operator, "")
    reader = Reader(namespace, tmp_path, "jobs")

    reader.run(script)

    reader.check_output(*PAGES)
    alert = yaml.safe_load(blocks("README.md", "yaml")[0])
    assert alert["labels"].pop("namespace") == "jobs"
    for name, value in (alert["labels"] | alert["annotations"]).items():
        assert reader.saw(f'"{name}": "{value}'), reader.printed
