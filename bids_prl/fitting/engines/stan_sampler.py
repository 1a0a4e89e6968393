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

import cmdstanpy
import numpy as np

from bids_prl.errors import MissingInputError
from bids_prl.fitting.engines.sampler import Chain, Sampling
from bids_prl.fitting.engines.stan_program import (
    centring_for,
    population_layout,
    stan_data,
    stan_program,
    stan_variables,
)
from bids_prl.fitting.hierarchy.approximation import Approximation
from bids_prl.fitting.hierarchy.model import Hierarchy
from bids_prl.fitting.hierarchy.standardise import given, scores_and_effects
from bids_prl.fitting.priors import LINKS
from bids_prl.runtime.atomic import one_at_a_time, write_atomically
from bids_prl.runtime.caches import cache_folder

log = logging.getLogger(__name__)

_COMPILE = """
import cmdstanpy, json, sys
cmdstanpy.set_cmdstan_path(sys.argv[1])
cmdstanpy.compile_stan_file(sys.argv[2], force=True, cpp_options=json.loads(sys.argv[3]))
"""
_LEAST_WARMUP, _LEAST_TARGET = 300, 0.9  # Stan moves in plainer coordinates, whose scales it has to learn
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


def sample_with_stan(model: Hierarchy, approximation: Approximation, sampling: Sampling, chain: int) -> Chain:
    program, seed, centring = compile_program(model), sampling.seed_of(chain), centring_for(model, approximation)
    conditional = given(approximation.population, model.terms, approximation.sites)
    start = scores_and_effects(conditional, model.terms, np.random.default_rng(seed).standard_normal(model.score_shape))
    with TemporaryDirectory(dir=cache_folder()) as folder:
        fit = program.sample(
            stan_data(model, centring),
            chains=1,
            seed=seed,
            inits=stan_variables(model, approximation.population, start[0], centring),
            iter_warmup=max(sampling.warmup, _LEAST_WARMUP),
            iter_sampling=sampling.draws,
            adapt_delta=max(sampling.target_accept, _LEAST_TARGET),
            max_treedepth=sampling.max_depth,
            output_dir=folder,
            sig_figs=12,
            show_progress=sampling.label is not None,
        )
        population = np.empty((sampling.draws, model.population_rows, model.width))
        for p, parameter in enumerate(model.learner.parameters):
            for suffix, rows in population_layout(model).items():
                link, _ = LINKS[{"mean": parameter.family, "slope": "normal"}.get(suffix, "gamma")]
                population[:, rows, p] = link(fit.stan_variable(f"{parameter.name}_{suffix}"))
        effects = np.stack([fit.stan_variable(f"{name}_effect") for name in model.learner.parameter_names], axis=2)
        return Chain(population, effects.astype(np.float32), fit.method_variables()["divergent__"][:, 0] > 0)
