"""python -m benchmarks.simulator: exits with 1 when a target is missed."""

import json
import sys
from argparse import ArgumentParser
from pathlib import Path

from benchmarks.simulator.incident import simulate
from benchmarks.simulator.report import render, render_details, render_mistakes, targets
from benchmarks.simulator.trial import try_incident, try_incidents


def main(arguments: list[str] | None = None) -> int:
    parser = ArgumentParser(prog="python -m benchmarks.simulator", description="Measures the accuracy of verdicts.")
    parser.add_argument("--incidents", type=int, default=10_000, help="how many to run (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="chooses the incidents (default: %(default)s)")
    parser.add_argument("--processes", type=int, help="how many to run at once (default: one for each core)")
    parser.add_argument("--dump", nargs=2, metavar=("INDEX", "FILE"), help="write one recording and print its truth")
    options = parser.parse_args(arguments)
    if options.incidents < 1 or (options.processes is not None and options.processes < 1):
        parser.error("--incidents and --processes must be at least 1")
    if options.dump:
        index, file = options.dump
        if not index.isdecimal():
            parser.error(f"INDEX must be the number of an incident, such as 17, not {index!r}")
        try:
            _dump(options.seed, int(index), Path(file))
        except OSError as error:
            parser.error(f"cannot write {file}: {error.strerror}")
        return 0
    score = try_incidents(options.seed, options.incidents, options.processes)
    print(f"## Results\n\n{score.incidents:,} incidents, seed {options.seed}.\n\n{render(score)}")
    print(f"\n## Details\n\n{render_details(score)}")
    print(f"\n## Mistakes\n\n{render_mistakes(score)}")
    return 0 if all(met for *_, met in targets(score)) else 1


def _dump(seed: int, index: int, file: Path) -> None:
    world, records = simulate(seed, index)
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    print(world.scenario)
    for death in world.deaths:
        print(f"{death.container.pod.name} died at {death.at:.3f}: {death.cause}")
        for job in world.jobs.values():
            for fate in job.fates:
                if fate.death is death and fate.outcome:
                    pickup = f", {fate.picked_up_at - death.at:.0f} s later" if fate.picked_up_at else ""
                    print(f"    {job.id}: {fate.outcome}{pickup}{', not found' if fate.not_found else ''}")
    for mistake in try_incident(seed, index).mistakes:
        print(f"{mistake.what}: {mistake.subject}: {mistake.why}")


if __name__ == "__main__":
    sys.exit(main())
