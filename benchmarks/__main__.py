"""`python -m benchmarks [NAME...]`: the cost benchmarks that need no cluster."""

import sys

from benchmarks import growth, learning, lines, mass_death, memory, scale, shared_ledger, stream_reader, watch_events
from benchmarks.measure import print_rows

BENCHMARKS = {
    "lines": lines.rows,
    "learning": learning.rows,
    "stream_reader": stream_reader.rows,
    "watch_events": watch_events.rows,
    "memory": memory.rows,
    "scale": scale.rows,
    "growth": growth.rows,
    "mass_death": mass_death.rows,
    "shared_ledger": shared_ledger.rows,
}

if unknown := [name for name in sys.argv[1:] if name not in BENCHMARKS]:
    sys.exit(f"there is no benchmark {unknown[0]}: choose from {', '.join(BENCHMARKS)}")
sys.exit(0 if print_rows(row for name in sys.argv[1:] or BENCHMARKS for row in BENCHMARKS[name]()) else 1)
