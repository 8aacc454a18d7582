"""The parts of SubprocessSimulator: writing a run's inputs, running it, and reading its outputs."""
