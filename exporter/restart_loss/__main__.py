"""The entry point. It imports nothing of weight before a sidecar can be stopped."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["sidecar"] and "--help" not in sys.argv:
        from restart_loss.service.allocator import share_freed_memory
        from restart_loss.service.sidecar import exit_deadline

        share_freed_memory()
        exit_deadline.armed()
        if sys.argv[2:]:
            from restart_loss.cli.sidecar import run_whatever_the_flags

            run_whatever_the_flags(sys.argv[2:])
        else:  # As the manifests start it. It then needs no memory for the command line's modules.
            from restart_loss.config.load import load_settings
            from restart_loss.service.sidecar.main import run_sidecar

            run_sidecar(load_settings, None)
    else:
        from restart_loss import cli

        cli.main()


if __name__ == "__main__":
    main()
