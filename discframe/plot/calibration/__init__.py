"""Plots of posteriors, and of the methods that find them."""
