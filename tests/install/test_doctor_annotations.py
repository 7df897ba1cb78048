"""`doctor` names the workload and the mistake in an annotation."""

import json
import re
from types import SimpleNamespace

import pytest

from restart_loss.config import Settings
from restart_loss.install.doctor.annotation_rules import NAMES, mistakes
from restart_loss.install.doctor.annotations import check_annotations
from restart_loss.install.doctor.check_result import CheckResult
from restart_loss.kube.client import ApiError
from tests.programs import ROOT

ROUTES = "restart-loss/routes"


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("restart-loss/route", "/a/{id}", "did you mean restart-loss/routes?"),
        ("restartloss/routes", "/a/{id}", "did you mean restart-loss/routes?"),
        ("restart-loss.io/ignore", "true", "did you mean restart-loss/ignore?"),
        ("restart-loss/step_interval", "9", "did you mean restart-loss/step-interval?"),
        ("restart-loss/colour", "red", "remove it"),
        (ROUTES, "/a/{id}, /exports/:id", "'/exports/:id' is ignored: it must begin with / and have one {id}"),
        (ROUTES, "/a/{id};missing=200", "only ;missing=400"),
        ("restart-loss/patterns", "[{name: a, event: started, match: x}]", "must capture the id"),
        ("restart-loss/patterns", "[", "must be a YAML or JSON list"),
        ("restart-loss/ignore", "True", 'write "true", or choose from app, proxy'),
        ("restart-loss/ignore", "proxy, envoy", "names no container envoy"),
        ("restart-loss/step-interval", "soon", "a number of seconds"),
        ("restart-loss/learn", "never", 'write "true" or "false"'),
        ("restart-loss/protect", "yes", 'write "true", "nodes" or "false"'),
    ],
)
def test_a_mistake_comes_with_its_fix(name, value, said):
    (mistake,) = mistakes({name: value}, {"app", "proxy"})
    assert name in mistake
    assert said in mistake


def test_what_is_valid_passes():
    valid = {
        "routes": "/a/{id}, /poll?key={id};missing=400;accepted_by=/generate",
        "patterns": r"[{name: a, event: started, match: 'job (?P<run>\S+)'}]",
        "ignore": "proxy",
        "step-interval": "15m",
        "learn": "Off",
        "unlearn": "abc",
        "protect": "true",
        "group": "jobs",
        "secret": "restart-loss-handover",
    }
    annotations = {f"restart-loss/{name}": text for name, text in valid.items()} | {"example.com/loss": "x"}
    assert list(mistakes(annotations, {"app", "proxy"})) == []


def test_every_annotation_in_the_code_is_known():
    code = "".join(path.read_text() for path in (ROOT / "exporter").rglob("*.py"))
    assert set(re.findall(r'"restart-loss/([a-z-]+)"', code)) <= set(NAMES)


def cluster(**objects):
    """Gives one object to a page, and forbids what it has none of."""

    def get_bytes(path, query):
        if (items := objects.get(path.rpartition("/")[2])) is None:
            raise ApiError("Not allowed.", 403)
        at = int(query["continue"] or 0)
        more = {"continue": str(at + 1)} if at + 1 < len(items) else {}
        return json.dumps({"metadata": more, "items": items[at : at + 1]}).encode()

    return SimpleNamespace(get_bytes=get_bytes)


def deployment(name, own=None, template=None, labels=None):
    metadata = {"name": name, "uid": name, "namespace": "shop", "annotations": own, "labels": labels}
    return {"metadata": metadata, "spec": {"template": {"metadata": {"annotations": template}}}}


def pod(name, annotations):
    owner = {"kind": "ReplicaSet", "name": f"{name}-aaa", "controller": True}
    metadata = {"name": f"{name}-1", "uid": "u", "namespace": "shop", "ownerReferences": [owner]}
    return {"metadata": metadata | {"labels": {"pod-template-hash": "aaa"}, "annotations": annotations}}


def test_each_mistake_is_told_once_with_its_place_and_no_advice_to_add_what_is_there():
    bad = {ROUTES: "/exports/:id"}
    api = cluster(
        deployments=[
            deployment("a", template=bad),
            deployment("b", own={"restart-loss/route": "/a/{id}"}),
            deployment("c", labels={"restart-loss/ignore": "true"}),
            deployment("mended", own={ROUTES: "/exports/{id}"}, template=bad),
        ],
        pods=[pod("a", bad), pod("mended", bad)],
    )
    blind = [CheckResult("warning", "evidence", f"shop/Deployment/{name}", f"Add {ROUTES}.") for name in "ac"]
    *faults, mend, add = check_annotations(api, Settings(), ["shop"], blind)
    assert [(f.status, f.subject[-2:], f.text.partition(",")[0]) for f in faults] == [
        ("fault", "/a", "in its pod template"),
        ("fault", "/b", "in its metadata"),
        ("fault", "/c", "in its metadata"),
    ]
    assert "Fix its routes annotation" in mend.text
    assert add == blind[1]

    (own,) = check_annotations(api, Settings(sidecar={"pod": "mended-1"}), ["shop"], ())
    assert own.status == "ok"


def test_it_says_when_it_could_not_look():
    (result,) = check_annotations(cluster(), Settings(), ["shop"], ())
    assert result[:2] == ("warning", "annotations")
