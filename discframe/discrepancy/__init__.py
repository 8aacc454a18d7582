"""How reality differs from a simulator: measured by experiment, and judged."""
