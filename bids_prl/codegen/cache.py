"""Generated source, kept as readable files so that tracebacks and numba's cache work."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from platformdirs import user_cache_path

from bids_prl.atomic import write_atomically


def cache_folder() -> Path:
    return Path(os.environ.get("BIDS_PRL_CACHE") or user_cache_path("bids_prl"))


def load_module(name: str, source: str, callees: Iterable[str]) -> ModuleType:
    """Import generated source. numba's cache overlooks changes in files that it calls, so the name tracks them."""
    digest = hashlib.sha256(
        "".join([source, *(Path(file).read_text("utf-8") for file in callees)]).encode()
    ).hexdigest()
    module_name = f"bids_prl_{name}_{digest[:16]}"
    if module_name not in sys.modules:
        path = cache_folder() / "kernels" / f"{module_name}.py"
        if not path.exists():
            write_atomically(path, source.encode())
        spec = importlib.util.spec_from_file_location(module_name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[module_name] = importlib.util.module_from_spec(spec)  # numba's cache finds it by this name
        try:
            spec.loader.exec_module(sys.modules[module_name])
        except BaseException:
            del sys.modules[module_name]
            raise
    return sys.modules[module_name]
