"""Reading what a function does from its compiled code, which a notebook's functions have too."""

import dis
from collections.abc import Iterator
from types import CodeType
from typing import Any


def instructions(code: CodeType) -> list[Any]:
    """The code as operations and their arguments, without the docstring or any position."""
    steps = [(each.opname, _argument(each)) for each in dis.get_instructions(code)]
    return [*steps, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]


def _argument(step: dis.Instruction) -> Any:
    if step.opcode in dis.hasconst:
        return step.argval
    return step.argrepr if step.opcode in dis.hasname else step.arg


def all_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """The instructions of some code, and of the code nested in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from all_instructions(constant)


def tallies(steps: list[dis.Instruction], kinds: tuple[str, ...]) -> set[str]:
    """The names that the code loads only to add to, or to take the length of.

    Such a log of calls cannot affect the outputs, and would otherwise change between studies.
    """
    written, read = set(), set()
    steps = [step for step in steps if step.opname not in ("PRECALL", "PUSH_NULL")]
    for at, step in enumerate(steps):
        if step.opname in kinds:
            ahead = [
                (each.opname.replace("METHOD", "ATTR"), each.argval)
                for each in steps[at + 1 : at + 5]
            ]
            appended = ahead[:1] in ([("LOAD_ATTR", "append")], [("LOAD_ATTR", "extend")])
            counted = (
                ahead[1:3] == [("COPY", 2)] * 2
                or steps[at - 1].opname == "COPY"
                or (
                    ahead[2:3]
                    and ahead[2][0] in ("STORE_GLOBAL", "STORE_DEREF")
                    and ahead[2][1] == step.argval
                )
            )
            if appended or counted:
                written.add(step.argval)
            elif steps[at - 1].argval != "len":
                read.add(step.argval)
    return written - read
