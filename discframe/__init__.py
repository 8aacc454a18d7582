"""History matching, structural discrepancy and honest forecasts for imperfect simulators."""

import lazy_loader

# The names are listed in __init__.pyi, and each loads on first use to keep the import quick.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name not in __all__:
        if name.startswith(("read_", "write_")):
            raise AttributeError(f"discframe has no {name}. Look in discframe.tables.")
        if name.endswith("Simulator"):
            raise AttributeError(f"discframe has no {name}. Look in discframe_adapters.")
    return _load(name)
