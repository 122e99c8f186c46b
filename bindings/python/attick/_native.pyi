from typing import Any

__version__: str

def feature_names(recipe: str) -> list[str]: ...
def read_features(
    paths: list[str], recipe: str, format: str | None, symbols: list[str], ticks: int | None, seed: int
) -> dict[str, Any]: ...
