"""The feeds and outputs that run only when they are configured, in every placement."""

from collections.abc import Callable

from restart_loss.service import stores, telemetry, webhook
from restart_loss.service.core import Core, Part
from restart_loss.service.keeper import Keeper
from restart_loss.sources.kubernetes.client import Api

# Each gives None when it is not wanted, and imports its libraries only when it is.
_MAKERS: tuple[Callable[[Core, Keeper, Api | None], Part | None], ...] = (stores.make, webhook.make, telemetry.make)


def optional_parts(core: Core, keeper: Keeper, api: Api | None) -> list[Part]:
    return [part for make in _MAKERS if (part := make(core, keeper, api))]
