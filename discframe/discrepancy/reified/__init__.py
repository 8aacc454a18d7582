"""Reification, (4.2) and (4.3): reality as a better simulator than the one at hand."""
