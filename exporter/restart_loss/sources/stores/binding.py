"""Names each store, and finds the workload that it belongs to."""

from collections import Counter
from collections.abc import Collection

from restart_loss.config.stores import StoreSettings
from restart_loss.errors import UserError
from restart_loss.evidence import Workload

LISTED = 5


def named(stores: tuple[StoreSettings, ...]) -> dict[str, StoreSettings]:
    names: Counter[str] = Counter()
    found = {}
    for store in stores:
        name = store.name or (store.workload or "").rpartition("/")[2] or "store"
        names[name] += 1
        found[name if names[name] == 1 else f"{name}#{names[name]}"] = store
    return found


def bound_workload(settings: StoreSettings, watched: Collection[Workload]) -> Workload:
    kind, _, name = (settings.workload or "").rpartition("/")
    matches = [
        workload
        for workload in sorted(watched)
        if name in ("", workload.name)
        and kind.lower() in ("", workload.kind.lower())
        and settings.namespace in (None, workload.namespace)
    ]
    if len(matches) == 1:
        return matches[0]
    if not watched:
        raise UserError("no workload is watched yet, so the store is not read: check the namespace")
    listed = ", ".join(map(str, (matches or sorted(watched))[:LISTED]))
    if not matches:
        wanted = "/".join(filter(None, (settings.namespace, settings.workload)))
        raise UserError(f"the store's workload {wanted} is not among those watched ({listed}): correct `workload`")
    raise UserError(f"the store may belong to several workloads ({listed}): set `workload` and `namespace`")
