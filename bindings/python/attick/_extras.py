"""The packages that only some functions need."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(function: str, extra: str) -> Iterator[None]:
    """Says which extra to install if an import inside fails."""
    try:
        yield
    except ModuleNotFoundError as missing:
        message = f"{function} needs {missing.name}: pip install 'attick[{extra}]'"
        raise ModuleNotFoundError(message, name=missing.name) from missing
