"""Putting restart-loss into a cluster (`inject`), and checking that it can work there (`doctor`)."""
