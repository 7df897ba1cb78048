"""Adds the sidecar to manifests, and takes it out again."""

import json
from collections.abc import Callable, Sequence

from restart_loss.errors import UserError
from restart_loss.install import sidecar
from restart_loss.install.manifest.aliases import shared_again, unshared
from restart_loss.install.manifest.splice import Splices
from restart_loss.install.manifest.tree import Manifests, Node
from restart_loss.install.manifest.wrapping import unwrapped, wrapped
from restart_loss.install.sidecar import Json, Options
from restart_loss.install.workloads import ACCOUNT_KEYS, KINDS, WorkloadManifest, workloads_in

# Holds the text of any value that was overwritten, such as `volumes: []`, for `--remove` to put back.
REPLACED_VARIABLE = "INJECT_REPLACED"

Notify = Callable[[str], None]
Identity = tuple[str, str, str]


def inject(text: str, image: str, options: Options, only: Sequence[str] = (), notify: Notify = lambda _: None) -> str:
    """A sidecar that is there already is only brought up to date, unless an option asks for a new one."""
    manifests = Manifests(text)
    if not manifests.objects():
        raise UserError("it holds no manifest: check the file, or the command that was to print them")
    if options != Options():
        manifests = _without_sidecars(manifests, only)
    for workload in _named(manifests, only):
        if reason := workload.why_left_alone():
            notify(f"{workload} is left alone: {reason}")
    if not _injectable(manifests, only):
        raise UserError(
            f"it holds no workload that can take the sidecar: give a {', '.join(KINDS[:-1])} or {KINDS[-1]}"
        )

    manifests = wrapped(manifests)
    new = [workload for workload in _injectable(manifests, only) if not workload.sidecar]
    manifests = unshared(manifests, {node for workload in new for node in workload.nodes_to_edit()})
    splices, uses_default = Splices(manifests), _namespaces_using_default(manifests)
    for workload in _injectable(manifests, only):
        if not workload.sidecar:
            is_new_account = _needs_account(workload, options, uses_default, notify)
            _add_sidecar(splices, workload, image, options, is_new_account)
        else:
            _update_sidecar(splices, workload, workload.sidecar, image)
    return _with_objects(_without_stale_objects(splices.applied(), only), only).text


def remove(text: str, only: Sequence[str] = ()) -> str:
    return _without_sidecars(Manifests(text), only).text


def _named(manifests: Manifests, only: Sequence[str]) -> list[WorkloadManifest]:
    workloads = workloads_in(manifests)
    for name in only:
        if not any(workload.is_named(name) for workload in workloads):
            raise UserError(f"it holds no workload {name}: choose from {', '.join(map(str, workloads[:20])) or 'none'}")
    return [workload for workload in workloads if not only or any(map(workload.is_named, only))]


def _injectable(manifests: Manifests, only: Sequence[str]) -> list[WorkloadManifest]:
    return [workload for workload in _named(manifests, only) if not workload.why_left_alone()]


def _namespaces_using_default(manifests: Manifests) -> set[str]:
    """Where the manifests set up the default service account, or grant it something."""
    found = set()
    for node in manifests.objects():
        namespace = node.text("metadata", "namespace")
        if (node.text("kind"), node.text("metadata", "name")) == ("ServiceAccount", "default"):
            found.add(namespace)
        for subject in [] if _is_ours(node) else node.items("subjects"):
            if (subject.text("kind"), subject.text("name")) == ("ServiceAccount", "default"):
                found.add(subject.text("namespace") or namespace)
    return found


def _needs_account(workload: WorkloadManifest, options: Options, uses_default: set[str], notify: Notify) -> bool:
    if workload.account != "default":
        return False
    is_set_up = bool(uses_default & {workload.namespace, ""} if workload.namespace else uses_default)
    if options.keep_account or workload.asks_for_token or is_set_up:
        notify(
            f"{workload} keeps the default service account, so every pod that uses it may now read the namespace's"
            f" pods and logs: give it a serviceAccountName to avoid that"
        )
        return False
    notify(
        f"{workload} moves from the default service account to {workload.object_name}: pass --keep-account if it"
        " needs the default account's token, pull secrets or cloud identity"
    )
    return True


def _add_sidecar(splices: Splices, workload: WorkloadManifest, image: str, options: Options, account: bool) -> None:
    pod = workload.pod
    if options.plain and workload.completes:
        raise UserError(f"a plain container would keep {workload} from completing: leave out --plain or this workload")
    for volume in pod.items("volumes"):
        if volume.text("name") in sidecar.VOLUMES:
            raise UserError(f"line {volume.line}: the sidecar needs the volume name {volume.text('name')}: rename it")
    list_key = "containers" if options.plain else "initContainers"
    found = {key: pod.get(key) for key in [*(ACCOUNT_KEYS if account else ()), list_key, "volumes"]}
    replaced = {key: splices.value_text(node) for key, node in found.items() if node and not node.children}
    replaced_env = {REPLACED_VARIABLE: json.dumps(replaced)} if replaced else {}
    lists = {list_key: [sidecar.container(workload, image, options, replaced_env)], "volumes": sidecar.volumes(options)}
    containers = pod.get("containers")
    assert containers
    style = splices.style_of(containers)

    missing: Json = {}
    for key, node in found.items():
        if node is None:
            missing[key] = lists.get(key, workload.object_name)
        elif key in ACCOUNT_KEYS:
            splices.set_scalar(node, workload.object_name)
        elif node.shape != "sequence" and not node.is_null:
            raise UserError(f"line {node.line}: {key} of {workload} is not a list: begin each item with a dash")
        elif node.children:
            # First among init containers, to see the others run. Last among containers, not to be kubectl's default.
            splices.insert(node, 0 if key == "initContainers" else len(node.children), lists[key], style)
        else:
            splices.fill(node, lists[key], style)
    if missing:
        splices.insert(pod, pod.children.index(containers) if containers.parent is pod else 0, missing, style)


def _update_sidecar(splices: Splices, workload: WorkloadManifest, container: Node, image: str) -> None:
    if (old := container.route("image")) and old[-1].text() != image:
        splices.set_scalar(old[-1], image)
    for variable in container.items("env") if workload.annotation("group") else []:
        if variable.matches({"name": sidecar.SECRET_VARIABLE, "value": workload.object_name}):  # It has joined a group.
            splices.set_scalar(variable.route("value")[-1], workload.secret_name)


def _without_stale_objects(manifests: Manifests, only: Sequence[str]) -> Manifests:
    """The workload may have another account by now, and another release may need other permissions."""
    workloads = _injectable(manifests, only)
    needs = {identity: new for workload in workloads for identity, new in _required_objects(workload).items()}
    own_names = {(workload.namespace, workload.object_name) for workload in workloads}

    def is_stale(node: Node) -> bool:
        if (new := needs.get(_identity(node))) is None:
            return _identity(node)[1:] in own_names
        return not node.matches({key: new[key] for key in ("rules", "subjects") if key in new})

    splices = Splices(manifests)
    splices.remove_objects({node for node in manifests.objects() if _is_ours(node) and is_stale(node)})
    return splices.applied()


def _with_objects(manifests: Manifests, only: Sequence[str]) -> Manifests:
    """They go before the workload, since a Pod is refused until its service account exists."""
    splices = Splices(manifests)
    present = set(map(_identity, manifests.objects()))
    for workload in _injectable(manifests, only):
        needs = _required_objects(workload)
        missing = [new for identity, new in needs.items() if identity not in present]
        present |= needs.keys()
        if missing and (containers := workload.pod.get("containers")):
            splices.insert_before(workload.node, missing, splices.style_of(containers))
    return splices.applied()


def _without_sidecars(manifests: Manifests, only: Sequence[str]) -> Manifests:
    leaving = [workload for workload in _named(manifests, only) if workload.sidecar]
    if not leaving:
        return manifests
    splices = Splices(manifests)
    for workload in leaving:
        _remove_sidecar(splices, workload)
    staying = [workload for workload in workloads_in(manifests) if workload.sidecar and workload not in leaving]
    unneeded = {i for w in leaving for i in _required_objects(w)} - {i for w in staying for i in _required_objects(w)}
    splices.remove_objects({node for node in manifests.objects() if _is_ours(node) and _identity(node) in unneeded})
    return unwrapped(shared_again(splices.applied()))


def _remove_sidecar(splices: Splices, workload: WorkloadManifest) -> None:
    pod = workload.pod
    ours = {workload.sidecar, *(volume for volume in pod.items("volumes") if volume.text("name") in sidecar.VOLUMES)}
    replaced = _replaced(workload)
    emptied: set[Node] = set()
    for key in (*ACCOUNT_KEYS, "initContainers", "containers", "volumes"):
        if (node := pod.get(key)) is None:
            continue
        unwanted = [child for child in node.children if child in ours]
        if node.text() != workload.object_name and not (unwanted and unwanted == node.children):
            splices.remove(node, unwanted)
        elif key in replaced:
            splices.set_value(node, replaced[key])
        else:
            emptied.add(node)
    for holder in {node.parent for node in emptied if node.parent}:
        splices.remove(holder, emptied)


def _replaced(workload: WorkloadManifest) -> dict[str, str]:
    try:
        return {
            key: str(text) for key, text in json.loads(workload.sidecar_variable(REPLACED_VARIABLE) or "{}").items()
        }
    except (ValueError, AttributeError, RecursionError):
        raise UserError(f"{REPLACED_VARIABLE} in the sidecar of {workload} has been changed: delete it") from None


def _required_objects(workload: WorkloadManifest) -> dict[Identity, Json]:
    return {(new["kind"], workload.namespace, new["metadata"]["name"]): new for new in sidecar.objects(workload)}


def _identity(node: Node) -> Identity:
    return node.text("kind"), node.text("metadata", "namespace"), node.text("metadata", "name")


def _is_ours(node: Node) -> bool:
    return node.text("metadata", "labels", sidecar.MANAGED_BY) == sidecar.INJECT
