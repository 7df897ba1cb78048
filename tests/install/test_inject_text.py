"""However manifests are written, only what must change does, and `--remove` gives back the same bytes."""

import codecs
import json
import re
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_loss.errors import UserError
from restart_loss.install.inject import inject, remove
from restart_loss.install.sidecar import Options
from tests.install.samples import FOLDER, IMAGE, deployment, find, objects_in, pod_of
from tests.programs import ROOT

EXAMPLE = (ROOT / "examples/extractor/k8s/memory/extractor.yaml").read_text()
SAMPLES = {path.stem: path.read_text() for path in sorted(FOLDER.iterdir())} | {"example": EXAMPLE}
SAVINGS = {
    "as it is": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace(":\n", ":\r\n"),
    "no final newline": lambda text: text.rstrip(),
    "crlf and no final newline": lambda text: text.rstrip().replace("\n", "\r\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n") + "\n\n",
    "comments": lambda text: text.replace(":\n", ": # why - not\n"),
}
ACCOUNT_KEYS = ("serviceAccountName", "serviceAccount")


def check(text, options=Options()):  # noqa: B008
    """Injects, then compares the result with the input as an independent parser reads them."""
    result = inject(text, IMAGE, options)
    assert inject(result, IMAGE, options) == result
    assert remove(result) == text
    before = objects_in(text) if not text.startswith("[") else json.loads(text)
    after = [found for found in objects_in(result) if not found["metadata"]["name"].endswith("-restart-loss")]
    for old, new in zip(json.loads(json.dumps(before)), json.loads(json.dumps(after)), strict=True):
        if pod := pod_of(old):
            own = old["metadata"]["name"] + ("" if old["kind"] == "Deployment" else f"-{old['kind'].lower()}")
            got = pod_of(new)
            sidecar = got["containers"].pop() if options.plain else got["initContainers"].pop(0)
            assert (sidecar["image"], sidecar["env"][1]["value"]) == (IMAGE, f"{own}-restart-loss")
            assert got["volumes"].pop()["name"] == "restart-loss-token"
            if (pod.get("serviceAccountName") or "default") == "default":
                pod |= dict.fromkeys(ACCOUNT_KEYS, f"{own}-restart-loss")
            for spec in pod, got:
                spec |= {key: spec.get(key) or [] for key in ("initContainers", "volumes")}
        assert new == old
    return result


def lines_missing(text, result):
    """The lines of the input that the result does not have, in order."""
    lines, missing, at = result.splitlines(keepends=True), [], 0
    for line in text.splitlines(keepends=True):
        if line in lines[at:]:
            at = lines.index(line, at) + 1
        else:
            missing.append(line.strip())
    return missing


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_yaml_as_people_save_it(sample, saving):
    result = check(SAVINGS[saving](SAMPLES[sample]))
    if saving.startswith("crlf"):
        assert not re.search(r"(?<!\r)\n", result)


@pytest.mark.parametrize("sample", ["anchors", "rollout", "example"])
@pytest.mark.parametrize("saving", ["as it is", "no final newline"])
def test_a_plain_container(sample, saving):
    check(SAVINGS[saving](SAMPLES[sample]), Options(plain=True))


def test_only_values_that_are_in_the_way_change():
    assert lines_missing(EXAMPLE, check(EXAMPLE)) == []
    text = SAMPLES["every-kind"]
    missing = [line[:30] for line in lines_missing(text, check(text))]
    assert missing == [
        "serviceAccountName: default",
        "volumes:",
        "[]  # None yet.",
        "spec: {template: {spec: {resta",
        "initContainers: null",
    ]
    assert "volumes:  # None yet.\n" in check(text)
    assert "      # The server.\n      containers:\n" in check(text)


def test_workloads_that_share_an_anchor_stay_as_they_were():
    text = SAMPLES["anchors"]
    for name in "web", "whole-template", "merged", "lists":
        result = inject(text, IMAGE, Options(), [name])
        changed = [old["metadata"]["name"] for old in objects_in(text) if old not in objects_in(result)]
        assert changed == [name]
        assert remove(result) == text


PODS = st.fixed_dictionaries(
    {},
    optional={
        "serviceAccountName": st.sampled_from(["default", "", None, "mine"]),
        "initContainers": st.sampled_from([None, [], [{"name": "first"}]]),
        "volumes": st.sampled_from([None, [], [{"name": "v", "emptyDir": {}}]]),
        "hostname": st.sampled_from(["é\n🎉\n", "- # x"]),
    },
)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(PODS, min_size=1, max_size=3), st.booleans(), st.booleans(), st.booleans(), st.data())
def test_any_layout(pods, as_json, as_list, plain, data):
    objects = [deployment(f"app{number}", **pod) for number, pod in enumerate(pods)]
    whole = {"apiVersion": "v1", "kind": "List", "items": objects}
    if as_json:
        value = whole if as_list else objects if len(objects) > 1 else objects[0]
        text = json.dumps(value, indent=data.draw(st.sampled_from([None, 0, 2, 4, "\t"]))) + "\n"
        assert json.loads(check(text, Options(plain=plain)))["kind"] == "List"
    else:
        style = {
            "indent": data.draw(st.integers(2, 6)),
            "default_flow_style": data.draw(st.sampled_from([False, None, True])),
            "explicit_start": data.draw(st.booleans()),
            "sort_keys": data.draw(st.booleans()),
        }
        check(yaml.safe_dump_all([whole] if as_list else objects, **style), Options(plain=plain))


def test_json_with_characters_that_yaml_refuses():
    check(json.dumps(deployment(hostname="\x7f\x85\u2028"), ensure_ascii=False))


def test_json_objects_in_a_row_stay_a_stream():
    text = "".join(json.dumps(deployment(name)) + "\n" for name in ("a", "b"))
    result = inject(text, IMAGE, Options())
    kinds = [json.loads(line)["kind"] for line in result.splitlines()]
    assert kinds == ["ServiceAccount", "Secret", "Role", "RoleBinding", "Deployment"] * 2
    assert remove(result) == text


def test_remove_works_on_manifests_that_a_tool_has_written_again():
    objects = objects_in(inject(EXAMPLE, IMAGE, Options()))
    assert objects_in(remove(yaml.safe_dump_all(objects))) == objects_in(EXAMPLE)
    assert objects_in(remove(json.dumps({"kind": "List", "items": objects}))) == objects_in(EXAMPLE)


LAUGHS = "".join(f"    x{n}: &x{n + 1} [{', '.join([f'*x{n}'] * 9)}]\n" for n in range(9))
REFUSED = {
    "line 1 .* remove the code fence": f"```yaml\n{EXAMPLE}```\n",
    "line 2 .* no-break space": EXAMPLE.replace("apiVersion: ", "apiVersion:\xa0", 1),
    "line 4 .* not tabs": EXAMPLE.replace("  name:", "\tname:", 1),
    "line 1 .* render the template": "{{- if .Values.enabled }}\n" + EXAMPLE,
    "line 1: .* no metadata.name": EXAMPLE.replace("name: extractor", "name: {{ .Release.Name }}", 1),
    "no 'deployment' .* write kind Deployment": EXAMPLE.replace("Deployment", "deployment"),
    "no 'Deployment.' ": EXAMPLE.replace("Deployment", "Deployment."),
    "no '\uff24eployment' ": EXAMPLE.replace("Deployment", "\uff24eployment"),
    "'extensions/v1beta1': .* apiVersion of apps": EXAMPLE.replace("apps/v1", "extensions/v1beta1"),
    "no list at spec.template.spec.containers": EXAMPLE.replace("containers:", "container:"),
    "line 23: containers is given twice": EXAMPLE.replace("  containers:", "  containers: []\n      containers:"),
    "volumes of Deployment/app is not a list": yaml.safe_dump(deployment(volumes={"name": "v"})),
    "needs the volume name": yaml.safe_dump(deployment(volumes=[{"name": "restart-loss-token"}])),
    "byte-order mark": f"{EXAMPLE}\ufeff---\n{EXAMPLE}",
    "end the file with a newline": "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"
    "spec:\n  containers: [{name: a}]\n  volumes:\n  - name: |\n      v",
    "holds no manifest": "# Nothing.\n",
    "holds no workload": EXAMPLE.partition("---")[2],
    "no bare list": yaml.safe_dump([deployment()]),
    "no anchor": "a: *b",
    "control characters": "\x00\x01",
    "nested over 100 deep|nesting depth": "[" * 100_000,
    "aliases repeat": f"apiVersion: v1\nkind: Pod\nmetadata:\n    name: &x0 a\n{LAUGHS}spec: {{containers: *x9}}\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused_by_name(message):
    with pytest.raises(UserError, match=message):
        inject(REFUSED[message], IMAGE, Options())


def command(*arguments, stdin=b""):
    program = [sys.executable, "-m", "restart_loss", "inject", *arguments]
    return subprocess.run(program, input=stdin, capture_output=True, env={"LC_ALL": "C", "PYTHONUTF8": "0"})


@pytest.mark.parametrize(("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")])
def test_the_command_keeps_the_encoding(tmp_path, mark, encoding):
    path = tmp_path / "my app (2).YAML"
    path.write_bytes(mark + f"# Zoë 捌\n{EXAMPLE}".encode(encoding))
    added = command(path, "--image", IMAGE)
    assert find(objects_in(added.stdout.removeprefix(mark).decode(encoding)), "Role")
    assert b"Deployment/extractor moves from the default service account" in added.stderr
    assert command("--remove", stdin=added.stdout).stdout == path.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        ([], b"", "as in --image"),
        (["--image", IMAGE], b"a: 1\n# Zo\xeb\n", "standard input: line 2 is not UTF-8"),
        (["--image", IMAGE, str(FOLDER)], b"", "it is a directory"),
        (["--remove"], b"#" * (16 * 2**20 + 1), "over 16 MiB"),
    ],
    ids=["no image", "latin-1", "directory", "large"],
)
def test_the_command_prints_no_manifest_when_it_refuses(arguments, stdin, message):
    result = command(*arguments, stdin=stdin)
    assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (2, b"", 1)
    assert message in result.stderr.decode()
