"""Applications' own databases of runs. Only `reader` and what it imports are loaded when none is configured."""
