"""History matching, structural discrepancy and honest forecasts for imperfect simulators."""

import lazy_loader

# The names are listed in __init__.pyi, and each loads on first use to keep the import quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
