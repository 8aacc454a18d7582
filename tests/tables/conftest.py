from itertools import count

import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves text as a new file, and gives its path."""
    numbers = count()

    def saved(text, encoding="utf-8"):
        path = tmp_path / f"table{next(numbers)}.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return saved
