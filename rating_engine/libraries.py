"""One plain sentence, in place of a traceback, for a library that is too old or not installed."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from rating_engine.errors import RatingError


class Library(NamedTuple):
    package: str  # as pip knows it
    floor: str
    extra: str = ""  # empty for one that the runtime installs


# By the name that is imported. A test holds this to pyproject.toml, which is not there once the package is installed.
LIBRARIES = {
    "click": Library("click", "8.1.7"),
    "filelock": Library("filelock", "3.15"),
    "google.protobuf": Library("protobuf", "5.28.3"),
    "google.rpc": Library("googleapis-common-protos", "1.67"),
    "grpc": Library("grpcio", "1.66.2"),
    "grpc_health": Library("grpcio-health-checking", "1.66.2"),
    "grpc_reflection": Library("grpcio-reflection", "1.66.2"),
    "grpc_status": Library("grpcio-status", "1.66.2"),
    "httptools": Library("httptools", "0.6.1"),
    "numba": Library("numba", "0.60"),
    "numpy": Library("numpy", "1.26"),
    "orjson": Library("orjson", "3.10"),
    "polars": Library("polars", "1.17"),
    "prometheus_client": Library("prometheus-client", "0.20"),
    "pyarrow": Library("pyarrow", "17"),
    "pydantic": Library("pydantic", "2.8"),
    "python_calamine": Library("python-calamine", "0.12"),
    "rapidfuzz": Library("rapidfuzz", "3.9"),
    "rich": Library("rich", "13.7"),
    "scipy": Library("scipy", "1.13"),
    "uvicorn": Library("uvicorn", "0.58"),
    "uvloop": Library("uvloop", "0.19"),
    "xlrd": Library("xlrd", "2.0.1"),
    "defusedxml": Library("defusedxml", "0.7", "export"),
    "openpyxl": Library("openpyxl", "3.1", "export"),
    "pandas": Library("pandas", "2.2", "export"),
    "yaml": Library("pyyaml", "6", "export"),
    "jinja2": Library("jinja2", "3.1", "report"),
    "markupsafe": Library("markupsafe", "2.1", "report"),
    "matplotlib": Library("matplotlib", "3.8", "report"),
    "xlsxwriter": Library("xlsxwriter", "3.2", "report"),
    "catboost": Library("catboost", "1.2.8", "catboost"),
    "glum": Library("glum", "3.0", "glum"),
    "interpret": Library("interpret-core", "0.6", "interpret"),
    "lightgbm": Library("lightgbm", "4.6", "lightgbm"),
    "pygam": Library("pygam", "0.10", "pygam"),
    "pyspark": Library("pyspark", "3.5", "spark"),
    "sklearn": Library("scikit-learn", "1.5", "sklearn"),
    "statsmodels": Library("statsmodels", "0.14", "statsmodels"),
    "threadpoolctl": Library("threadpoolctl", "3.5", "glum"),
    "xgboost": Library("xgboost-cpu", "3.1.1", "xgboost"),
}


def release(version: str) -> tuple[int, ...]:
    """The leading numbers of a version, to compare: (2, 1, 0) for `2.1.0rc1`."""
    return tuple(map(int, re.findall("[0-9]+", re.split("[^0-9.]", version)[0])))


@cache
def _installed(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # it came under another name, or with its host, as Spark does on a cluster
        return None


def refuse_old(modules: Iterable[str], raised: type[RatingError] = RatingError) -> None:
    for module in modules:
        package, floor, _ = LIBRARIES[module]
        if (found := _installed(package)) and release(found) < release(floor):
            raise raised(
                f"rating-engine needs {package} {floor} or later, and this is {found}: pip install '{package}>={floor}'"
            ) from None


@contextmanager
def naming_libraries(subject: str, raised: type[RatingError] = RatingError) -> Iterator[None]:
    """Puts an unforeseen error down to a missing or an old library, if there is one. It is also a decorator."""
    try:
        yield
    except (RatingError, OSError):
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and (library := _provider(error.name or "")):
            wanted = f"rating-engine[{library.extra}]" if library.extra else f"{library.package}>={library.floor}"
            raise raised(f"{subject} needs {library.package}: pip install '{wanted}'") from None
        refuse_old(filter(sys.modules.get, LIBRARIES), raised)
        raise


def _provider(module: str) -> Library | None:
    """The library that would give a module, unless it is there and only lacks that part."""
    name = next((name for name in LIBRARIES if f"{module}.".startswith(f"{name}.")), None)
    return LIBRARIES[name] if name and not sys.modules.get(name) else None
