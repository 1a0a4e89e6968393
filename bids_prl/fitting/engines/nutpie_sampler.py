"""The default engine: nutpie's NUTS on the numba kernel."""

import dataclasses
import sys
import threading
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from bids_prl.fitting.engines.sampler import Chain, Sampling
from bids_prl.fitting.hierarchy.approximation import Approximation
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.hierarchy.native import NativeDensity, keep_draw, log_density
from bids_prl.runtime.progress import progress_bar
from bids_prl.runtime.threads import stop_if_abandoned

_loading = threading.Lock()


def sample_with_nutpie(model: Hierarchy, approximation: Approximation, sampling: Sampling, chain: int) -> Chain:
    density, rows = NativeDensity(model, approximation), model.population_rows + len(model.terms.person)
    sampler = _nutpie().sample(
        _for_nutpie(density, rows * model.width),
        chains=1,
        tune=sampling.warmup,
        draws=sampling.draws,
        target_accept=sampling.target_accept,
        maxdepth=sampling.max_depth,
        seed=sampling.seed_of(chain),
        cores=1,
        progress_bar=False,
        blocking=False,
        return_raw_trace=True,  # ArviZ's form takes longer to make than a short chain does
    )
    trace, label = None, sampling.label and f"{sampling.label}, chain {chain + 1}"
    with progress_bar(label, sampling.warmup + sampling.draws) as bar:
        try:
            while trace is None:
                stop_if_abandoned()
                with suppress(TimeoutError):
                    trace = sampler.wait(timeout=0.2)
                bar.update((density.data[0] if trace is None else bar.total) - bar.n)
        except KeyboardInterrupt:
            sampler.cancel()
            raise
    import pyarrow as pa

    draws, statistics = (pa.record_batch(each[0])[sampling.warmup :] for each in trace.get_arrow_trace())
    points = draws["x"].flatten().to_numpy().reshape(sampling.draws, rows, model.width)
    population, effects = np.split(points, [model.population_rows], axis=1)
    return Chain(population.copy(), effects.astype(np.float32), np.array(statistics["diverging"]))


def _nutpie() -> ModuleType:
    """Without ArviZ, which we never use. That takes a second to load, prints a notice and writes to the user's cache.

    nutpie gets a stand-in, which loads the real one if a user's own call of nutpie needs it.
    """
    with _loading:
        if "nutpie" in sys.modules or "arviz" in sys.modules:
            return import_module("nutpie")
        stand_in = sys.modules["arviz"] = ModuleType("arviz")
        vars(stand_in).update(InferenceData=object, __getattr__=lambda name: getattr(import_module("arviz"), name))
        try:
            return import_module("nutpie")
        finally:
            del sys.modules["arviz"]


def _for_nutpie(density: NativeDensity, kept: int) -> Any:
    """nutpie takes C functions through the class that it fills for PyMC. pyproject.toml pins the versions tried."""
    from nutpie.compile_pymc import CompiledPyMCModel

    unused = dict.fromkeys(f.name for f in dataclasses.fields(CompiledPyMCModel) if f.default is dataclasses.MISSING)
    used = {
        "compiled_logp_func": log_density,
        "compiled_expand_func": keep_draw,
        "initial_point_func": lambda seed: np.random.default_rng(seed).standard_normal(density.size),
        "user_data": density.data,
        "n_expanded": kept,
        "shape_info": (["x"], None, [(kept,)]),
        "dims": {},
        "_coords": {},
        "_n_dim": density.size,
    }
    fields: dict[str, Any] = unused | used
    return CompiledPyMCModel(**fields)
