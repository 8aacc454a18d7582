"""Plots of a history match: observations, runs and the region."""
