"""Worked studies, which the demo, the tutorials and the benchmarks share."""
