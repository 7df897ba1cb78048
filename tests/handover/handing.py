"""Hands a scene's evidence from one docket to the next, through the Secret's `data`."""

from restart_loss.handover.record import VERSION, Head
from restart_loss.handover.selection import Selection
from restart_loss.handover.shelf import Shelf, key_of, pack
from tests.judge.scene import AGENT, T0, Scene


def shelf_of(uid, workload=AGENT, group=""):
    return Shelf(Head(VERSION, workload, uid, uid, T0, group))


def written(scene, uid, secret=None, limit=192 * 1024, workload=AGENT, shelf=None, **head):
    """The Secret once the sidecar of that pod has read it and written its record."""
    secret, now = secret or {}, T0 + scene.now
    if shelf is None:
        list((shelf := shelf_of(uid)).read(secret, now))
    file = scene.docket.file_of(workload) or scene.docket.file_of(AGENT)
    selection = Selection(file, scene.docket.policy, shelf.claims, uid, now)
    return secret | {key_of(uid): pack(Head(VERSION, workload, uid, uid, now, **head), selection, limit).text}


def successor(scene, secret):
    """A new sidecar that starts at the scene's present and has only the Secret."""
    heir = Scene()
    heir.now, heir.workloads = scene.now, scene.workloads
    for _, _, evidence in shelf_of("heir").read(secret, T0 + scene.now):
        heir.docket.add(evidence)
    return heir
