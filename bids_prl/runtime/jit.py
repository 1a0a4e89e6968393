"""numba, with a cache that many jobs can share.

numba numbers a function's cached variants as they come, so two jobs can give one number to different code. Here each
kind of processor has its own folder, and a cached function has one signature, so all jobs write the same thing.
"""

import hashlib
import os
from functools import partial
from typing import Any

import llvmlite.binding as llvm
import numba

from bids_prl import __version__
from bids_prl.runtime.caches import cache_folder

_TARGET = [llvm.get_host_cpu_features().flatten(), os.environ.get("NUMBA_CPU_NAME"), numba.__version__, __version__]
_FOLDER = f"{llvm.get_host_cpu_name()}-{hashlib.sha256(repr(_TARGET).encode()).hexdigest()[:12]}"
numba.config.CACHE_DIR = str(cache_folder() / "numba" / _FOLDER)  # type: ignore[attr-defined]

compiled: Any = partial(numba.njit, cache=True, nogil=True, error_model="numpy")
compiled_for_c: Any = partial(numba.cfunc, cache=True, error_model="numpy")
