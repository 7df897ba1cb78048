from restart_loss.service.core import Core, Part
from restart_loss.service.keeper import Keeper
from restart_loss.sources.kubernetes.client import Api


def make(core: Core, keeper: Keeper, api: Api | None) -> Part | None:
    return None
