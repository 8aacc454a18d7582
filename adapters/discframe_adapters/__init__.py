"""Ways to present a model to discframe as a Simulator."""

import lazy_loader

# The names are in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
