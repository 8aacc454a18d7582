"""The record of what is known, and the analyses that take it on."""
