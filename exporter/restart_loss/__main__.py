"""The entry point. It imports nothing of weight before a sidecar can be stopped."""

import os
import signal
import sys


def main() -> None:
    is_sidecar = sys.argv[1:2] == ["sidecar"]
    if is_sidecar:
        # A container's first process ignores SIGTERM until it has a handler, and would hold up its pod's end.
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if is_sidecar and "--help" not in sys.argv:
        from restart_loss.cli.sidecar import run_whatever_the_flags

        run_whatever_the_flags(sys.argv[2:])
    else:
        from restart_loss import cli

        cli.main()


if __name__ == "__main__":
    main()
