"""The ways out: one module or folder for each."""
