"""`restart-loss run`, watching namespaces or the cluster."""

import logging

from restart_loss.config import Settings
from restart_loss.ledger.ledger import Scope
from restart_loss.service.core import Core, Part
from restart_loss.service.keeper import Keeper
from restart_loss.service.logs import start_logging
from restart_loss.service.parts import optional_parts
from restart_loss.service.watching import Watching
from restart_loss.service.web import Web
from restart_loss.sources.kubernetes.client import connect

log = logging.getLogger(__name__)


def run_standalone(settings: Settings) -> None:
    start_logging(settings.log_level)
    core = Core(settings)
    core.stop_on_signals()
    api = connect(settings.context)
    namespaces = () if settings.all_namespaces else settings.namespaces or (api.namespace,)
    scope = Scope(f"{','.join(sorted(namespaces))}/{settings.selector}", namespaces, some_pods=bool(settings.selector))
    keeper = Keeper(core, settings.ledger.get_secret_value(), scope)
    watching = Watching(core, api, namespaces or ("",), settings.selector)
    parts: list[Part] = [Web(core), watching, *optional_parts(core, keeper, api)]
    watching.watches.check()

    keeper.start()
    core.tick()  # The first scrape then shows the stored counters.
    for part in parts:
        part.start()
    log.info("watching", extra={"fields": {"namespaces": ",".join(namespaces) or "all"}})
    core.run()
    for part in parts:
        part.stop()
    core.drain()
    keeper.stop()
    log.info("stopped")
