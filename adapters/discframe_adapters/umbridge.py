"""A model on a UM-Bridge server as a simulator."""

import json
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from http.client import HTTPException
from itertools import islice
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
from attrs import field, frozen
from attrs.validators import optional

from discframe.core.coordinates import as_coords
from discframe.core.errors import (
    InputError,
    RunFailedError,
    SimulatorError,
    instance,
    listing,
    positive,
    unknown,
)
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace
from discframe_adapters.names import as_names, check_names, distinct, for_model
from discframe_adapters.plain import as_settings, described, plain

_PATIENCE = 60  # seconds, for questions that need no run
_NOT_JSON = re.compile(r"(?<=[\[ ])-?(nan|inf)(?=[,\]])")  # as the Python server writes them


def _address(url: str) -> str:
    return str(url).rstrip("/")


@frozen(eq=False, kw_only=True, repr=False)
class UMBridgeSimulator(Simulator):
    """A model that a UM-Bridge server evaluates. Nothing is sent until the first run.

    An error in the model fails its run. A server that is down stops the batch.

    Args:
        url: The server, such as ``http://localhost:4242``.
        model: The model's name there.
        space: The inputs, which fill the model's input vectors in this order. A field fills
            one place for each location.
        settings: What perturbations may change, each with its default. They are sent as the
            model's config.
        config: More of the config, which is never perturbed and may be nested.
        outputs: A name for each output vector, or for each entry of a lone one. By default
            ``output``, or ``output0``, ``output1`` and so on. A vector of one is a number.
        coords: Labels for the vectors, such as ``{"time": times}``.
        timeout: The most seconds to wait for a run, after which it has failed.
        stochastic: Whether to send each run's seed, as ``seed`` in the config.
        version: Stands for the model in a study's folder, in place of its address.
            Change it when the model changes, which discframe cannot see.
    """

    url: str = field(kw_only=False, converter=_address)
    model: str = field(kw_only=False)
    space: ParameterSpace = field(kw_only=False, validator=instance(ParameterSpace))
    _settings: Mapping[str, Any] = field(factory=dict, converter=as_settings)
    config: Mapping[str, Any] = field(factory=dict)
    outputs: tuple[str, ...] = field(default=(), converter=as_names, validator=distinct)
    coords: Mapping[str, Any] = field(factory=dict, converter=as_coords)
    timeout: float | None = field(default=None, validator=optional(positive))
    stochastic: bool = False
    version: str | None = None
    settings: Mapping[str, Any] = field(init=False)

    def __attrs_post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise InputError(f"url must be such as 'http://localhost:4242', not {self.url!r}.")
        if twice := self.config.keys() & self._settings.keys():
            raise InputError(f"{listing(sorted(twice))} cannot be in both config and settings.")
        check_names(self.space, [*self.config, *self._settings], stochastic=self.stochastic)
        object.__setattr__(self, "settings", {**self._settings, **self.space.variations})
        try:
            json.dumps(dict(self.config))
        except TypeError as error:
            raise InputError(f"config must be plain data: {error}.") from None

    def identity(self) -> object:
        """The version or else the address, the model's name, and what is sent to it."""
        own = [
            self.version or self.url,
            self.model,
            self.space.names,
            dict(self.config),
            self.outputs,
        ]
        return {**described(self), "model": own}

    def _title(self) -> str:
        return f"{type(self).__name__} of {self.model}"

    def simulate(self, inputs: Mapping[str, Any], settings: Mapping[str, Any], seed: int) -> Any:
        """Ask the server for one evaluation."""
        own = for_model(self.space, {**self.settings, **settings})
        config = {**self.config, **plain(own, self.settings)}
        config |= {"seed": seed} if self.stochastic else {}
        question: dict[str, Any] = {"name": self.model, "config": config}
        sizes = self._ask("InputSizes", "inputSizes", question)
        numbers = [
            each for name in self.space.arguments for each in np.ravel(inputs[name]).tolist()
        ]
        if sum(sizes) != len(numbers):
            raise InputError(
                f"The model {self.model!r} takes vectors of the sizes {sizes}, but the space has "
                f"{len(numbers)} inputs."
            )
        values = iter(numbers)
        question["input"] = [list(islice(values, size)) for size in sizes]
        return self._named(self._ask("Evaluate", "output", question))

    def _named(self, vectors: Sequence[Any]) -> dict[str, Any]:
        count = len(vectors)
        names = self.outputs or [f"output{at if count > 1 else ''}" for at in range(count)]
        parts = vectors[0] if count == 1 and len(names) > 1 else vectors
        if len(parts) != len(names):
            raise InputError(
                f"The model {self.model!r} gives vectors of the sizes {list(map(len, vectors))}, "
                f"but {len(names)} outputs are named."
            )
        return {
            name: np.squeeze(np.array(part, float)) for name, part in zip(names, parts, strict=True)
        }

    def _ask(self, route: str, key: str, question: Mapping[str, Any] | None = None) -> Any:
        """One entry of the server's answer. Only a run's own trouble raises RunFailedError."""
        run = route == "Evaluate"
        try:
            status, text = _send(
                f"{self.url}/{route}", question, self.timeout if run else _PATIENCE
            )
        except (OSError, HTTPException) as error:
            if run and self.timeout and isinstance(error, TimeoutError):
                self._ask("Info", "models")  # which raises if the server itself has stopped
                raise RunFailedError(
                    f"The model passed its time limit of {self.timeout:g} s"
                ) from None
            raise SimulatorError(
                f"The UM-Bridge server at {self.url} does not answer: "
                f"{getattr(error, 'reason', error)}. Is it running?"
            ) from None
        if status == HTTPStatus.OK:
            try:
                return json.loads(_NOT_JSON.sub("NaN", text))[key]
            except (KeyError, TypeError, ValueError):
                pass  # reported below, as an answer that is not UM-Bridge's
        said = " ".join(text.split())[:300]
        if run and status == HTTPStatus.INTERNAL_SERVER_ERROR:
            raise RunFailedError(f"The model failed, and the server said: {said}")
        if "ModelNotFound" in text and question:
            models = self._ask("Info", "models")
            raise InputError(f"At {self.url}, {unknown('model', self.model, models)}")
        raise SimulatorError(f"{self.url}/{route} gave no UM-Bridge answer ({status}): {said}")


def _send(url: str, question: Mapping[str, Any] | None, timeout: float | None) -> tuple[int, str]:
    # The umbridge package's client has no time limit, and raises the same for every failure.
    body = None if question is None else json.dumps(question).encode()
    local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    opener = build_opener(ProxyHandler({} if local else None))
    try:
        answer = opener.open(
            Request(url, body, {"Content-Type": "application/json"}), timeout=timeout
        )
    except HTTPError as error:
        answer = error
    with answer:
        return answer.status, answer.read().decode(errors="replace")
