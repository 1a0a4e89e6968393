"""Generated source, kept as readable files so that tracebacks and numba's cache work."""

import hashlib
import importlib.util
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from bids_prl.runtime.atomic import write_atomically
from bids_prl.runtime.caches import cache_folder

_loading = threading.Lock()  # no thread may see a module that is half loaded


def load_module(name: str, source: str, callees: Iterable[str]) -> ModuleType:
    """Import generated source. numba's cache overlooks changes in files that it calls, so the name tracks them."""
    texts = [source, *(Path(file).read_text("utf-8") for file in callees)]
    module_name = f"bids_prl_{name}_{hashlib.sha256(''.join(texts).encode()).hexdigest()[:16]}"
    with _loading:
        return sys.modules.get(module_name) or _load(module_name, source)


def _load(name: str, source: str) -> ModuleType:
    path = cache_folder() / "kernels" / f"{name}.py"
    if not path.exists():
        write_atomically(path, source.encode())
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)  # numba's cache finds it by this name
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
