"""The default engine: nutpie's NUTS on the numba kernel."""

import dataclasses
import warnings
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numba import carray, types

from bids_prl.fitting.engines.sampler import Chains, Sampling
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.hierarchy.native import DOUBLES, NativeDensity
from bids_prl.runtime.atomic import one_at_a_time
from bids_prl.runtime.caches import cache_folder
from bids_prl.runtime.jit import compiled_for_c
from bids_prl.runtime.progress import progress_bar
from bids_prl.runtime.threads import stop_if_abandoned


def sample_with_nutpie(model: Hierarchy, centring: np.ndarray, sampling: Sampling) -> Chains:
    density = model.log_density(centring)
    sampler = _nutpie().sample(
        _for_nutpie(model, centring, density),
        chains=sampling.chains,
        tune=sampling.warmup,
        draws=sampling.draws,
        target_accept=sampling.target_accept,
        maxdepth=sampling.max_depth,
        seed=sampling.seed,
        cores=min(sampling.threads, sampling.chains),
        save_warmup=False,
        progress_bar=False,
        blocking=False,
    )
    trace = None
    with progress_bar(sampling.label, sampling.chains * (sampling.warmup + sampling.draws)) as bar:
        try:
            while trace is None:
                stop_if_abandoned()
                with suppress(TimeoutError):
                    trace = sampler.wait(timeout=0.2)
                bar.update((density.data[0] if trace is None else bar.total) - bar.n)
        except KeyboardInterrupt:
            sampler.cancel()
            raise
    points = trace["posterior"]["x"].to_numpy().reshape(sampling.chains, sampling.draws, *model.shape)
    return Chains(points, trace["sample_stats"]["diverging"].to_numpy())


@cache
def _nutpie() -> ModuleType:
    """Slow to import, and not needed where a fit is reused.

    It loads ArviZ, which announces its next version and notes that in a file that two jobs cannot write at once.
    """
    with (
        one_at_a_time(cache_folder() / "arviz.lock", "loading"),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        return import_module("nutpie")


def _for_nutpie(model: Hierarchy, centring: np.ndarray, density: NativeDensity) -> Any:
    """nutpie takes C functions through the class that it fills for PyMC. pyproject.toml pins the versions tried."""
    from nutpie.compile_pymc import CompiledPyMCModel

    size = int(np.prod(model.shape))
    unused = dict.fromkeys(f.name for f in dataclasses.fields(CompiledPyMCModel) if f.default is dataclasses.MISSING)
    used = {
        "compiled_logp_func": density.function,
        "compiled_expand_func": _keep_draw,
        "initial_point_func": lambda seed: model.starting_point(centring, np.random.default_rng(seed)).ravel(),
        "user_data": density.data,
        "n_expanded": size,
        "shape_info": (["x"], None, [(size,)]),
        "dims": {},
        "_coords": {},
        "_n_dim": size,
    }
    fields: dict[str, Any] = unused | used
    return CompiledPyMCModel(**fields)


@compiled_for_c(types.int64(types.uint64, types.uint64, DOUBLES, DOUBLES, types.voidptr))
def _keep_draw(size: int, _: int, x: Any, out: Any, data: Any) -> int:
    for i in range(size):
        out[i] = x[i]
    carray(data, 1, np.int64)[0] += 1  # for the progress bar alone, so a lost count does no harm
    return 0
