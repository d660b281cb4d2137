"""A pytest plugin that removes work which libraries repeat for every test. It leaves Sayso's own code alone."""

import gc
import os
from pathlib import Path

import freezegun.api
import pytest


def pytest_configure():
    """Keep tests' files in memory, where a sync costs nothing. A container's /dev/shm is often too small, or noexec."""
    if Path("/dev/shm").is_dir():
        memory = os.statvfs("/dev/shm")
        if memory.f_bavail * memory.f_frsize > 2**30 and not memory.f_flag & os.ST_NOEXEC:
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")


@pytest.fixture(scope="session", autouse=True)
def less_library_work():
    with pytest.MonkeyPatch.context() as patch:
        # Each freeze looks through thousands of modules. `dir` sorts their names, and `getattr` sets off lazy imports.
        patch.setattr(freezegun.api, "_get_module_attributes", lambda module: list(names_in(module).items()))
        patch.setattr(
            freezegun.api, "_get_module_attributes_hash", lambda module: hash((id(module), *names_in(module)))
        )
        yield


def names_in(module):
    return getattr(module, "__dict__", {})


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported and collected stays to the end, so the garbage collector need not look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(10_000)
        gc.enable()
