"""Plots of forecasts, and of the decisions that rest on them."""
