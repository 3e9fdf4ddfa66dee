"""Public names that import their module on first use, so that `--help` and the client load no Numba."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from rating_engine.errors import RatingError
from rating_engine.libraries import naming_libraries, refuse_old


def lazy_names(
    package: str, modules: Mapping[str, str], raised: type[RatingError] = RatingError
) -> Callable[[str], Any]:
    """A module `__getattr__` that finds each name in the submodule given for it."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with naming_libraries(f"{package}.{name}", raised):
            value = getattr(import_module(f"{package}.{modules[name]}"), name)
        refuse_old(("numba", "numpy", "pydantic"), raised)
        setattr(import_module(package), name, value)
        return value

    return find
