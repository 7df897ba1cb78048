"""An exporter without sources: a test tells it evidence, and it judges and stores as a real one does."""

import time

from restart_loss.config import Settings
from restart_loss.evidence import Death, Outage, Process, Replicas, Sighting, Workload, death_id
from restart_loss.ledger.ledger import Scope
from restart_loss.outputs.metrics import current_series
from restart_loss.records import Learned
from restart_loss.service.core import Core
from restart_loss.service.keeper import Keeper
from tests.programs import wait_for

AGENT = Workload("shop", "Deployment", "agent")
EVERYTHING = Scope("all")


def process(name, at, workload=AGENT, **fields):
    return Process(workload, at, name, name, name, "app", at, ready_at=at, **fields)


def started(run, at, process="new", workload=AGENT):
    return Sighting(workload, at, run, "started", "events", process)


def incident():
    """A rollout two minutes ago lost one job, and another is open in the new pod."""
    at = float(int(time.time())) - 120
    return [
        Replicas(AGENT, at - 60, 1),
        process("old", at - 60),
        started("job_lost", at - 30, "old"),
        Death(AGENT, at, death_id("old"), "old", "old", "old", "app", "rollout", at, at),
        process("new", at + 1),
        Sighting(AGENT, at + 2, "job_lost", "not_found", "events", "new"),
        started("job_open", at + 3),
    ]


class Observer:
    def __init__(self, url, scope=EVERYTHING, **settings):
        self.core = Core(Settings(**settings))
        self.core.ready.set()
        self.docket, self.health = self.core.pipeline.docket, self.core.pipeline.health
        self.announced = []
        self.docket.on_verdict.append(self.announced.append)
        self.keeper = Keeper(self.core, url, scope)
        self.keeper.start()
        self.core.tick()
        self._stopped = False

    def tell(self, evidence):
        self.core.feed(Learned(time.time(), tuple(evidence)))
        self.core.tick()
        return self

    def saved(self):
        """Returns once all that it knows is in the ledger, and it knows what was there."""
        self.core.tick()
        now = self.docket.now
        wait_for(lambda: self.keeper.saved_through >= now, "a save", timeout=20, every=0.01)
        return self

    def stop(self):
        if not self._stopped:
            self._stopped = True
            self.keeper.stop()

    def evidence(self):
        """Without outages, which each start adds."""
        with self.core.lock:
            known = (item for file in self.docket.files() for item in file.case.everything())
            return {(type(i).__name__, i.workload, i.key): i for i in known if not isinstance(i, Outage)}

    def runs(self):
        with self.core.lock:
            return {run for file in self.docket.files() for run in file.case.runs}

    def metric(self, name, *labels):
        self.core.tick()
        with self.core.lock:
            self.docket.report(everything=True)
            (series,) = (
                s for family, s in current_series(self.docket, self.health, time.time()) if family.name == name
            )
            values = [value for own, value in series if set(labels) <= set(own)]
        return sum(values) if values else None

    def problem(self):
        """What is wrong with the ledger, as soon as something is."""
        state = wait_for(lambda: not (s := self.health.sources["ledger", "", "", None]).up and s, "a fault", every=0.01)
        return state.problem
