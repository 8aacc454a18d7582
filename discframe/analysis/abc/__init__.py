"""Approximate Bayesian computation: inference for simulators that have no likelihood."""
