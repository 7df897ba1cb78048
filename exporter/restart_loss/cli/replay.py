"""`restart-loss replay`: judges a recording offline."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from restart_loss.cli.options import AsJson, Config


def replay(
    file: Annotated[Path, Argument(metavar="FILE", help="A recording, as `run --record` writes it.")],
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Print the verdicts for a recording, with no cluster needed.

    Time runs on after the recording's end, so runs that were still waiting for a verdict get one.
    """
    from restart_loss.config.load import load_settings
    from restart_loss.outputs.serializers import everything_json
    from restart_loss.outputs.terminal import plain, summary
    from restart_loss.pipeline.replay import replay as replay_records
    from restart_loss.recording import read_recording

    def warn(text: str) -> None:
        print(f"restart-loss: {plain(text)}", file=sys.stderr)

    pipeline = replay_records(read_recording(file, warn), load_settings(config))
    for reason, count in pipeline.health.dropped.items():
        warn(f"some input was dropped ({reason}: {count})")
    result = everything_json(pipeline.engine, pipeline.pod_index.annotations())
    print(json.dumps(result, indent=2) if as_json else summary(result))
