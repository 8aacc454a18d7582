"""Adapters by name, from the entry-point group ``discframe.adapters``."""

from collections.abc import Callable
from importlib.metadata import entry_points

from discframe.core.errors import InputError, listing, unknown
from discframe.core.simulator import Simulator

GROUP = "discframe.adapters"


def adapter_names() -> list[str]:
    """The names of the installed adapters, none of which is imported."""
    return sorted(entry_points(group=GROUP).names)


def load_adapter(name: str) -> Callable[..., Simulator]:
    """The Simulator subclass, or the function that makes a simulator, registered as ``name``."""
    targets = {point.value: point for point in entry_points(group=GROUP, name=name)}
    if not targets:
        raise InputError(f"Among those installed, {unknown('adapter', name, adapter_names())}")
    if len(targets) > 1:
        raise InputError(f"Several packages offer the adapter {name!r}: {listing(targets)}.")
    target, point = targets.popitem()
    try:
        adapter: Callable[..., Simulator] = point.load()
    except Exception as error:
        raise InputError(f"Cannot load the adapter {name!r} from {target}: {error}") from error
    if not callable(adapter) or (isinstance(adapter, type) and not issubclass(adapter, Simulator)):
        raise InputError(f"The adapter {name!r}, {target}, is not a Simulator.")
    return adapter
