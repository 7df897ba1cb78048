"""`restart-loss inject`: prints manifests with the sidecar added or removed."""

import re
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from restart_loss.errors import UserError
from restart_loss.outputs.terminal import plain as printable


def inject(
    file: Annotated[str, Argument(metavar="FILE", help="Manifests in YAML or JSON; - is standard input.")] = "-",
    image: Annotated[
        str | None,
        Option(
            "--image", metavar="IMAGE", help="The restart-loss image that you pushed. Required, except with --remove."
        ),
    ] = None,
    remove: Annotated[bool, Option("--remove", help="Take the sidecar out again.")] = False,
    workload: Annotated[
        list[str] | None,
        Option(metavar="[KIND/]NAME", help="Change only this workload; may be repeated. By default all."),
    ] = None,
    plain: Annotated[
        bool, Option("--plain", help="Add an ordinary container, not a native sidecar. For Kubernetes before 1.29.")
    ] = False,
    keep_account: Annotated[
        bool,
        Option("--keep-account", help="Leave a workload on the default service account, instead of giving it its own."),
    ] = False,
    settings: Annotated[
        str | None,
        Option(metavar="CONFIGMAP", help="Read the sidecar's settings from the key settings.yaml of this ConfigMap."),
    ] = None,
    env_secret: Annotated[
        str | None, Option(metavar="SECRET", help="Set the sidecar's environment variables from this Secret.")
    ] = None,
    env: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Set an environment variable in the sidecar; may be repeated."),
    ] = None,
) -> None:
    """Print manifests with the sidecar added, ready for kubectl apply.

    It also adds the Role and the Secret that the sidecar needs. It never contacts a cluster.
    """
    from restart_loss.install import inject as injection
    from restart_loss.install.manifest.file import read_manifests
    from restart_loss.install.sidecar import Options

    if not remove and not re.fullmatch(r"[!-~]{1,1000}", image or ""):
        raise UserError("name the restart-loss image that you pushed, as in --image REGISTRY/restart-loss:TAG")
    if file == "-" and sys.stdin.isatty():
        raise UserError("name a file of manifests, or pipe them in")
    options = Options(plain, keep_account, settings, env_secret, tuple(map(_variable, env or ())))
    notes: list[str] = []
    try:
        source = read_manifests(None if file == "-" else Path(file))
        if remove:
            result = injection.remove(source.text, workload or ())
        else:
            result = injection.inject(source.text, str(image), options, workload or (), notes.append)
    except UserError as error:
        raise UserError(f"{'standard input' if file == '-' else file}: {'; '.join([str(error), *notes[:3]])}") from None
    for note in notes:
        print(f"restart-loss: {printable(note)}", file=sys.stderr)
    sys.stdout.buffer.write(source.encode(result))


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise UserError("write --env as NAME=VALUE")
    return name, value
