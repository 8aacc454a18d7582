"""Models whose discrepancy is noise in their dynamics: filters, PMMH and SMC²."""
