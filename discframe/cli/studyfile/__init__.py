"""study.toml, whose keys are the arguments of the library's own classes."""
