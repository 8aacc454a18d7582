"""Measurements of discframe: ``python -m benchmarks NAME [--quick]``."""
