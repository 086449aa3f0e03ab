"""Builds the C core. Everything else about the package is in pyproject.toml."""

import sys
import sysconfig
from glob import glob

import numpy
from setuptools import Extension, setup

IS_WINDOWS = sys.platform == "win32"
# MinGW cannot align the stack for AVX, so the assembler is told not to rely on that.
WINDOWS_FLAGS = ["-D_WIN32_WINNT=0x0A00", "-DMS_WIN64", "-Wa,-muse-unaligned-vector-move"]
WINDOWS_FLAGS += ["-DPy_GIL_DISABLED=1"] if sysconfig.get_config_var("Py_GIL_DISABLED") else []
SYSTEM_FLAGS = WINDOWS_FLAGS if IS_WINDOWS else ["-D_GNU_SOURCE", "-fvisibility=hidden", "-pthread"]

setup(
    ext_modules=[
        Extension(
            "binsearch._core",
            sources=sorted(glob("csrc/*/*.c")),
            depends=sorted(glob("csrc/*/*.h")),
            include_dirs=["csrc", numpy.get_include()],
            extra_compile_args=["-std=c11", "-O3", "-g1", *SYSTEM_FLAGS],
            extra_link_args=["-static"] if IS_WINDOWS else ["-pthread"],
            libraries=["ws2_32" if IS_WINDOWS else "m"],
        )
    ],
    options={"build_ext": {"compiler": "mingw32"}} if IS_WINDOWS else {},
)
