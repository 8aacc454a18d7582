"""What was chosen for an output's emulator, by the names of its inputs."""

from typing import Self

from attrs import frozen

from discframe.core.surface import Training
from discframe.emulators.correlation import CorrelationFunction
from discframe.emulators.regression import Term, spell


@frozen(repr=False)
class Form:
    """The form of one output's fitted emulator.

    Attributes:
        output: The output's label.
        active: The inputs that the prediction depends on.
        terms: The regression functions, such as ``"1"`` and ``"a*b"``.
        lengths: The correlation length of each input that the residual depends on, with that
            input's range scaled to [-1, 1].
        nugget: The share of the residual's variance that is uncorrelated between inputs.
        correlation: The shape of the residual's correlation; None if there is no residual.
        transform: What is emulated, as an expression in the output y.
    """

    output: str
    active: tuple[str, ...]
    terms: tuple[str, ...]
    lengths: dict[str, float]
    nugget: float = 0.0
    correlation: CorrelationFunction | None = None
    transform: str = "y"

    @classmethod
    def of(
        cls,
        training: Training,
        terms: tuple[Term, ...],
        lengths: dict[str, float],
        nugget: float = 0.0,
        correlation: CorrelationFunction | None = None,
        transform: str = "y",
    ) -> Self:
        """Name the ``terms``, and find the active inputs from them and the ``lengths``."""
        names = training.space.names
        used = {names[factor] for term in terms for factor in term} | lengths.keys()
        active = tuple(name for name in names if name in used)
        spelt = tuple(spell(term, names) for term in terms)
        return cls(training.output, active, spelt, lengths, nugget, correlation, transform)

    def __repr__(self) -> str:
        lengths = ", ".join(f"{name} {length:.3g}" for name, length in self.lengths.items())
        rows = {
            "active inputs": ", ".join(self.active),
            "terms": ", ".join(self.terms),
            "lengths": lengths,
            "correlation": self.correlation,
            "nugget": f"{self.nugget:.2g}",
            "transform": self.transform,
        }
        lines = [f"  {name}: {text or 'none'}" for name, text in rows.items()]
        return "\n".join([f"<Emulator of {self.output}>", *lines])
