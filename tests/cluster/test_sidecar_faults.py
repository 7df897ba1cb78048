"""A sidecar that cannot work still lets its application's pod become Ready, and end in time."""

from datetime import datetime

from tests.cluster import manifests
from tests.cluster.sidecars import App, with_sidecar, workload
from tests.programs import wait_for

HOLD = "restart-loss.test/keep-the-status"


def test_faults_do_not_harm_the_application(namespace, postgres):
    postgres.crash()
    unbound = with_sidecar(workload("no-rbac"))
    unbound.remove(manifests.find(unbound, "RoleBinding"))
    no_secret = with_sidecar(workload("no-secret"))
    no_secret.remove(manifests.find(no_secret, "Secret"))
    faults = {  # The manifests, the source that is down, and what the log says.
        "setting": (with_sidecar(workload("setting"), RESTART_LOSS_SETLE_SECONDS=1), "settings", "did you mean"),
        "no-rbac": (unbound, "kubernetes", "Not allowed to get pods"),
        "no-secret": (no_secret, "handover", "There is no Secret"),
        "database": (
            with_sidecar(workload("database"), RESTART_LOSS_LEDGER=postgres.url()),
            "ledger",
            "cannot be used",
        ),
    }
    for documents, _, _ in faults.values():
        # The finalizer keeps a deleted pod, so that its containers' last states can be read.
        manifests.find(documents, "Deployment")["spec"]["template"]["metadata"]["finalizers"] = [HOLD]
        namespace.apply(documents)
    try:
        for name, (_, source, words) in faults.items():
            app = App(namespace, name)
            (pod,) = app.pods()
            wait_for(lambda a=app, p=pod, s=source: 0 in a.values(p, "restart_loss_source_up", source=s), name)
            assert app.log(pod).count(words) == 1
        namespace.kubectl("delete", "deployments", "--all")

        def ended_pods():
            pods = namespace.pods()
            return all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in pods) and pods

        pods = wait_for(ended_pods, "the pods to end", every=0.5)
        assert len(pods) == len(faults)
        for pod in pods:
            (application,), (sidecar,) = pod["status"]["containerStatuses"], pod["status"]["initContainerStatuses"]
            ends = [datetime.fromisoformat(c["state"]["terminated"]["finishedAt"]) for c in (application, sidecar)]
            assert (sidecar["restartCount"], sidecar["state"]["terminated"]["exitCode"]) == (0, 0)
            assert (ends[1] - ends[0]).total_seconds() <= 2
    finally:
        namespace.kubectl("delete", "deployments", "--all", check=False)
        for pod in namespace.pods():
            release = '--patch={"metadata": {"finalizers": null}}'
            namespace.kubectl("patch", "pod", pod["metadata"]["name"], "--type=merge", release, check=False)
