"""What some tests need and a machine may lack. They are skipped without it, except in CI, where they fail."""

import importlib
import os
from types import ModuleType
from typing import NoReturn

import pytest


def unavailable(reason: str) -> NoReturn:
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def need_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        unavailable(f"this Python has no {name}; scripts/test.sh --pytorch installs one that has")
