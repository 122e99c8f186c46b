"""Arguments that several functions take alike."""

import os
from typing import Any

PathLike = str | os.PathLike[str]


def listed(one_or_many: Any) -> list[Any]:
    return [one_or_many] if isinstance(one_or_many, str | os.PathLike) else list(one_or_many)
