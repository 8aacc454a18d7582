"""Seeds that follow from what is being drawn, never from the order of drawing."""

from collections import Counter
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

Identity = int | str | bytes | NDArray[np.generic]


def derive_seed(*identity: Identity) -> int:
    """A seed that depends on ``identity`` alone, and fits a signed 32-bit integer."""
    digest = blake2b(digest_size=4)
    for part in identity:
        data = part.tobytes() if isinstance(part, np.ndarray) else str(part).encode()
        digest.update(len(data).to_bytes(8) + data)
    return int.from_bytes(digest.digest()) >> 1


def generator(*identity: Identity) -> np.random.Generator:
    """A random generator that depends on ``identity`` alone."""
    return np.random.default_rng(derive_seed(*identity))


def repeat_seeds(rows: NDArray[np.float64], seed: int) -> NDArray[np.intp]:
    """A seed for each row, from ``seed``, its values and how often they have come up before."""
    repeats: Counter[bytes] = Counter()
    seeds = np.empty(len(rows), np.intp)
    for number, row in enumerate(rows):
        seeds[number] = derive_seed(seed, row, repeats[row.tobytes()])
        repeats[row.tobytes()] += 1
    return seeds
