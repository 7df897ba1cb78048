"""A new user's path, with the commands as they are printed: installing, a page for FastAPI, and then Celery."""

import re

import pytest
import yaml

from tests.cluster import manifests
from tests.cluster.conftest import cluster_setting
from tests.cluster.job_runners import Redis
from tests.cluster.manual import SECONDS, Reader, blocks, commands, replace

PAGES = "docs/install.md", "docs/guides/fastapi.md", "docs/guides/celery.md"
CRDS = [f"{kind}.monitoring.coreos.com" for kind in ("podmonitors", "prometheusrules", "alertmanagerconfigs")]


@pytest.mark.timeout(SECONDS + 60)
def test_the_guides_lead_to_a_page_for_fastapi_and_for_celery(namespace, tmp_path, keep, host_address):
    registry, tag = re.fullmatch(r"(.*)/reports:(.*)", manifests.image("reports")).groups()
    script = replace(commands(*PAGES), "registry.example.com", registry).replace("0.1.0", tag)
    # The cluster may be unable to pull Redis.
    script = replace(script, "redis://redis:6379/0", keep(Redis(host_address)).url)
    script = replace(script, "kubectl -n $NS create deployment redis ", "# ")
    # The command for the Prometheus Operator runs too, though only the local Prometheus delivers the pages.
    if "NotFound" in namespace.kubectl("get", "crds", *CRDS, check=False):
        namespace.kubectl("apply", "--server-side", "--filename", cluster_setting("TEST_CRDS_DIR"))
    reader = Reader(namespace, tmp_path, "jobs")

    reader.run(script)

    reader.check_output(*PAGES)
    assert len(namespace.get(",".join(CRDS))["items"]) == len(CRDS)
    alert = yaml.safe_load(blocks("README.md", "yaml")[0])
    assert alert["labels"].pop("namespace") == "jobs"
    for name, value in (alert["labels"] | alert["annotations"]).items():
        assert reader.saw(f'"{name}": "{value}'), reader.printed
