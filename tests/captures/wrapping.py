"""Wraps a capture in a recording.

Each capture holds what a real server logged and traced in each of its lives, the ids by their true roles, and when
it was started and killed. The pod's statuses and the lines' stamps are made up here.
"""

import base64
import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.otlp.sending import Endpoint

NAMES = sorted(path.name.removesuffix(".json.gz") for path in Path(__file__).parent.glob("*.json.gz"))
POD_IP = "10.42.1.17"
RESTART_DELAY = 5


def capture(name):
    return json.loads(gzip.decompress(Path(__file__).with_name(f"{name}.json.gz").read_bytes()))


def recording(name, logs=True, otlp=False):
    records, last = [], {}
    for number, life in enumerate(capture(name)["lives"]):
        delay = number * RESTART_DELAY
        started, ended, container_id = life["started"] + delay, life["ended"] + delay, f"containerd://life{number}"
        running = {"startedAt": stamp(started, "seconds")}
        records.append(pod_event(started, number, container_id, {"running": running}, last))
        exports = [delayed(export, delay) for export in life["otlp"]]
        first = min((span.start_time_unix_nano / 1e9 for _, export in exports for span in spans(export)), default=0)
        lines = life["log"].splitlines() if logs else []
        for index, line in enumerate(lines):
            at = (first or started + 0.1) + index * 0.3 / len(lines)
            where = {"namespace": "captures", "pod": "server", "uid": "uid", "container": "app"}
            records.append(
                {"seen_at": at, "resource": "log", **where, "container_id": container_id, "line": f"{stamp(at)} {line}"}
            )
        for at, export in exports if otlp else []:
            endpoint = Endpoint(peer=POD_IP)
            assert endpoint.post("traces", export.SerializeToString()).status_code == 200
            records += [
                {"seen_at": at, "resource": "otlp", "body": json.loads(bytes(b.body))} for b in endpoint.emitted
            ]
        if life["killed"]:
            code = life["exit"] if life["exit"] >= 0 else 128 - life["exit"]
            exit_ = {"exitCode": code, "finishedAt": stamp(ended, "seconds"), "containerID": container_id}
            state = {"terminated": running | exit_ | {"reason": "Error" if code else "Completed"}}
            records.append(pod_event(ended, number, container_id, state, last))
            last = state
    return sorted(records, key=lambda record: record["seen_at"])


def stamp(at, precision="microseconds"):
    return datetime.fromtimestamp(at, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def spans(export):
    return [span for resource in export.resource_spans for scope in resource.scope_spans for span in scope.spans]


def delayed(sent, delay):
    export = ExportTraceServiceRequest.FromString(base64.b64decode(sent["traces"]))
    for span in spans(export):
        span.start_time_unix_nano += delay * 10**9
        span.end_time_unix_nano += delay * 10**9
    return sent["at"] + delay, export


def pod_event(at, restarts, container_id, state, last):
    ready = "running" in state
    status = {"name": "app", "containerID": container_id, "restartCount": restarts, "ready": ready}
    return {
        "seen_at": at,
        "resource": "pods",
        "type": "MODIFIED" if restarts or not ready else "ADDED",
        "object": {
            "metadata": {"namespace": "captures", "name": "server", "uid": "uid"},
            "spec": {"containers": [{"name": "app"}], "restartPolicy": "Always"},
            "status": {
                "phase": "Running",
                "podIP": POD_IP,
                "podIPs": [{"ip": POD_IP}],
                "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": stamp(at, "seconds")}],
                "containerStatuses": [status | {"state": state, "lastState": last}],
            },
        },
    }
