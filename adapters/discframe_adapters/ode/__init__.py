"""The parts of ODESimulator: its times, its equations and their parameters, and the solver."""
