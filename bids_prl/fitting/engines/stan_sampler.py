"""The Stan engine: the generated program, sampled through cmdstanpy."""

import hashlib
import json
import logging
import os
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cmdstanpy
import numpy as np

from bids_prl.errors import MissingInputError
from bids_prl.fitting.engines.sampler import Chains, Sampling
from bids_prl.fitting.engines.stan_program import point_layout, stan_data, stan_program
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.priors import LINKS
from bids_prl.runtime.atomic import one_at_a_time, write_atomically
from bids_prl.runtime.caches import cache_folder

log = logging.getLogger(__name__)

_COMPILE = """
import cmdstanpy, json, sys
cmdstanpy.set_cmdstan_path(sys.argv[1])
cmdstanpy.compile_stan_file(sys.argv[2], force=True, cpp_options=json.loads(sys.argv[3]))
"""
_one_compiler = threading.Lock()  # each takes gigabytes
_HOW_TO_INSTALL = (
    "Install it with `conda install -c conda-forge cmdstan` or `install_cmdstan`, or set CMDSTAN to its folder. "
    "The default engine needs none."
)


def require_cmdstan() -> str:
    try:
        return cmdstanpy.cmdstan_path()
    except ValueError:
        raise MissingInputError(f"The Stan engine needs CmdStan, which was not found. {_HOW_TO_INSTALL}") from None


def cpp_options() -> dict[str, str]:
    """conda's CmdStan links only with conda's compiler, which is not the default until the environment is activated."""
    compilers = sorted(Path(require_cmdstan()).parent.glob("*-conda-linux-gnu-g++"))
    return {"CXX": str(compilers[0])} if compilers and "CXX" not in os.environ else {}


def compile_program(model: Hierarchy) -> cmdstanpy.CmdStanModel:
    """Compiled once for each program and CmdStan."""
    cmdstanpy.utils.get_logger().setLevel(logging.ERROR)  # we judge convergence ourselves
    program = stan_program(model)
    digest = hashlib.sha256((program + require_cmdstan()).encode()).hexdigest()[:16]
    source = cache_folder() / "stan" / f"{model.learner.name}_{digest}.stan"
    source.parent.mkdir(parents=True, exist_ok=True)
    with one_at_a_time(source.with_suffix(".lock"), "compiling"):
        if not source.exists():
            write_atomically(source, program.encode())
        finished = source.with_suffix(".compiled")  # a killed compiler may leave half an executable
        if not finished.exists():
            _compile(source)
            finished.touch()
    return cmdstanpy.CmdStanModel(exe_file=source.with_suffix(""))


def _compile(source: Path) -> None:
    """In another process, because cmdstanpy changes the working folder of every thread while it compiles."""
    command = [sys.executable, "-P", "-c", _COMPILE, require_cmdstan(), str(source), json.dumps(cpp_options())]
    with _one_compiler, source.with_suffix(".log").open("w") as output:
        log.info("Compiling %s", source)
        if subprocess.run(command, stdout=output, stderr=output, check=False).returncode:
            raise MissingInputError(
                f"CmdStan could not compile {source}: see {output.name}. It needs make and a C++ compiler."
            )


def sample_with_stan(model: Hierarchy, centring: np.ndarray, sampling: Sampling) -> Chains:
    program, rng = compile_program(model), np.random.default_rng(sampling.seed)
    with TemporaryDirectory(dir=cache_folder()) as folder:
        fit = program.sample(
            stan_data(model, centring),
            chains=sampling.chains,
            parallel_chains=min(sampling.threads, sampling.chains),
            force_one_process_per_chain=True,
            seed=sampling.seed,
            inits=[stan_variables(model, model.starting_point(centring, rng)) for _ in range(sampling.chains)],
            iter_warmup=max(sampling.warmup, 150),  # the least that Stan's three stages of adaptation need
            iter_sampling=sampling.draws,
            adapt_delta=sampling.target_accept,
            max_treedepth=sampling.max_depth,
            output_dir=folder,
            sig_figs=12,
            show_progress=sampling.label is not None,
        )
        points = np.empty((sampling.chains * sampling.draws, *model.shape))
        for p, parameter in enumerate(model.learner.parameters):
            for suffix, rows in point_layout(model).items():
                link, _ = LINKS[
                    parameter.family if suffix == "mean" else "gamma" if suffix.endswith("sd") else "normal"
                ]
                points[:, rows, p] = link(fit.stan_variable(f"{parameter.name}_{suffix}"))
        diverging = fit.method_variables()["divergent__"].T > 0
    return Chains(points.reshape(sampling.chains, sampling.draws, *model.shape), diverging)


def stan_variables(model: Hierarchy, point: np.ndarray) -> dict[str, Any]:
    """A point as the program's parameters."""
    natural = np.vstack([model.natural_population(point[: model.population_rows]), point[model.population_rows :]])
    return {
        f"{name}_{suffix}": natural[rows, p].tolist()
        for p, name in enumerate(model.learner.parameter_names)
        for suffix, rows in point_layout(model).items()
    }
