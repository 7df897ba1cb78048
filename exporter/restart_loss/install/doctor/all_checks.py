"""Runs every check. A fault stops only the checks that depend on it."""

import os
from collections.abc import Callable, Iterator

from restart_loss.config import Settings
from restart_loss.errors import UserError
from restart_loss.install.doctor import visibility
from restart_loss.install.doctor.annotations import check_annotations
from restart_loss.install.doctor.check_result import CheckResult
from restart_loss.install.doctor.links import check_links
from restart_loss.install.doctor.log_formats import check_format_files, check_matches
from restart_loss.install.doctor.optional_permissions import check_optional_access
from restart_loss.install.doctor.rbac import check_access
from restart_loss.install.doctor.storage import check_ledger, check_store
from restart_loss.install.permissions import PROTECTING, READING, handover
from restart_loss.kube.client import Api, connect
from restart_loss.ledger.sidecar_default import sidecar_ledger
from restart_loss.sources.stores.binding import named

SIDECAR_LEDGER = sidecar_ledger()


def run_checks(load_settings: Callable[[], Settings], *, scope_is_given: bool) -> Iterator[CheckResult]:
    try:
        settings = load_settings()
    except UserError as error:
        yield CheckResult("fault", "settings", "", str(error))
        return
    yield CheckResult("ok", "settings", "", "they are valid")
    yield from check_format_files(settings.logs)
    is_sidecar = settings.sidecar.pod is not None
    is_default = "ledger" not in settings.model_fields_set
    ledger = SIDECAR_LEDGER if is_sidecar and is_default else settings.ledger.get_secret_value()
    hands_over = is_sidecar and not ledger.strip().startswith("postgres")
    permissions = [*READING, *([handover(settings.sidecar.secret)] if hands_over else [])]
    permissions += PROTECTING if settings.protect and not is_sidecar else ()

    api: Api | None
    try:
        api = connect(settings.context)
        for namespace in _namespaces(api, settings):
            yield from check_access(api, namespace, permissions)
            yield from check_optional_access(api, namespace)
    except UserError as error:
        api = None
        yield CheckResult("fault", "cluster", "", str(error))
    yield check_ledger(ledger)
    yield from check_links(api, settings)

    # Beside a running exporter, a second watch would double the pod's memory, and miss what comes over OTLP.
    is_beside = "KUBERNETES_SERVICE_HOST" in os.environ or "api_address" in settings.model_fields_set
    view = None
    try:
        if is_beside and not scope_is_given:
            view = visibility.ask_exporter(settings)
        elif api:
            view = visibility.watch_briefly(api, settings, _namespaces(api, settings))
    except UserError as error:
        yield CheckResult("fault", "evidence", "", str(error))
    watched, showing_runs = (visibility.workloads_of(view), visibility.showing_runs(view)) if view else (None, [])
    for name, store in named(settings.stores).items():
        yield from check_store(name, store, watched, showing_runs)
    evidence = visibility.check_visibility(view) if view else ()
    yield from check_annotations(api, settings, _namespaces(api, settings) if api else (), evidence)
    if view:
        yield from check_matches(view["log_matches"])


def _namespaces(api: Api, settings: Settings) -> tuple[str, ...]:
    if settings.sidecar.pod:
        return (api.namespace,)
    return ("",) if settings.all_namespaces else settings.namespaces or (api.namespace,)
