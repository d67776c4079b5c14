"""Starts real programs on loopback and loads them, for the tests and the benchmarks."""
