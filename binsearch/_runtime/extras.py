"""Optional packages, imported on first use."""

from importlib import import_module
from typing import Any

from ..errors import MissingExtraError


def require(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(f"{purpose} needs {package}: pip install {package}") from error
