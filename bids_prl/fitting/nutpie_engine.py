"""The default engine: nutpie's NUTS on the numba kernel."""

import warnings

import numpy as np

from bids_prl.fitting.engine import Chains, Sampling
from bids_prl.fitting.hierarchy import Hierarchy
from bids_prl.progress import progress_bar


def sample_with_nutpie(model: Hierarchy, centring: np.ndarray, sampling: Sampling) -> Chains:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ announces its next version
        import nutpie  # slow to import, and not needed where a fit is reused
        from nutpie.compiled_pyfunc import from_pyfunc

    def start(seed: int) -> np.ndarray:
        return model.starting_point(centring, np.random.default_rng(seed)).ravel()

    log_density = model.log_density(centring)
    size = len(start(0))
    log_density(start(0))  # compile here, where an error or Ctrl-C reaches the caller

    with progress_bar(sampling.label, sampling.chains * (sampling.warmup + sampling.draws)) as bar:

        def record(x: np.ndarray) -> dict[str, np.ndarray]:
            bar.update()
            return {"x": x}

        trace = nutpie.sample(
            from_pyfunc(
                ndim=size,
                make_logp_fn=lambda: log_density,
                make_expand_fn=lambda *seeds_and_chain: record,
                expanded_dtypes=[np.dtype(float)],
                expanded_shapes=[(size,)],
                expanded_names=["x"],
                make_initial_point_fn=start,
            ),
            chains=sampling.chains,
            tune=sampling.warmup,
            draws=sampling.draws,
            target_accept=sampling.target_accept,
            maxdepth=sampling.max_depth,
            seed=sampling.seed,
            cores=min(sampling.threads, sampling.chains),
            save_warmup=False,
            progress_bar=False,
            blocking=False,  # a blocking call answers Ctrl-C with a partial trace
        )
        try:
            trace = trace.wait()
        except KeyboardInterrupt:
            trace.cancel()
            raise
    points = trace["posterior"]["x"].to_numpy().reshape(sampling.chains, sampling.draws, *model.shape)
    return Chains(points, trace["sample_stats"]["diverging"].to_numpy())
