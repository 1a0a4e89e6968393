"""The posterior of rlddm from HSSM's parts: its learning rule, its analytical density, and NumPyro's NUTS.

`benchmarks.diffusion` runs this with the Python of an environment that has HSSM. HSSM's ready-made models have another
decision process and a neural likelihood, so they would sample another posterior.
"""

import json
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytensor.tensor as pt
from hssm.likelihoods.analytical import logp_ddm
from hssm.rl.likelihoods.two_armed_bandit import compute_v_subject_wise
from numpyro.infer import MCMC, NUTS, init_to_median
from pymc.sampling.jax import get_jaxified_graph

jax.config.update("jax_enable_x64", True)
folder, warmup, draws = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
data = json.loads((folder / "stan.json").read_text())
second, win, times = np.array(data["choice"]) - 1, np.array(data["win"]), np.array(data["time"])
responses = np.column_stack([times.ravel(), 2 * second.ravel() - 1])
v, a, t = pt.dvectors("v", "a", "t")
density = get_jaxified_graph([v, a, t], [logp_ddm(responses, v, a, 0.5, t)])
stray = np.log(4 / np.pi) - 2 * np.log1p(4 * times.ravel() ** 2)

# The prior of the mean, that of the spread, and whether people's values are centred.
PRIORS = {
    "alpha": (dist.Beta(1.2, 1.2), 1.0, False),
    "beta": (dist.Gamma(2.0, 0.6), 1.0, True),
    "boundary": (dist.Gamma(4.0, 2.5), 0.5, True),
    "non_decision": (dist.Gamma(3.0, 10.0), 0.5, True),
    "lapse": (dist.Beta(1.2, 30.0), 1.0, False),
}


def model():
    p = {}
    for name, (prior, spread, centred) in PRIORS.items():
        mean, sd = numpyro.sample(f"mean_{name}", prior), numpyro.sample(f"sd_{name}", dist.HalfNormal(spread))
        if centred:
            own = jnp.exp(numpyro.sample(name, dist.Normal(jnp.log(mean), sd).expand([len(times)])))
        else:
            z = numpyro.sample(name, dist.Normal().expand([len(times)]))
            own = jax.nn.sigmoid(jax.scipy.special.logit(mean) + sd * z)
        p[name] = jnp.broadcast_to(own[:, None], times.shape)
    drift = jax.vmap(compute_v_subject_wise)(jnp.stack([p["alpha"], p["beta"], second, win], axis=2))
    (meant,) = density(drift.ravel(), p["boundary"].ravel() / 2, p["non_decision"].ravel())  # HSSM's bounds are at ±a
    lapse = p["lapse"].ravel()
    numpyro.factor("y", jnp.logaddexp(jnp.log1p(-lapse) + meant, jnp.log(lapse) + stray).sum())


sampler = MCMC(
    NUTS(model, init_strategy=init_to_median), num_warmup=warmup, num_samples=draws, num_chains=4, progress_bar=False
)
start = time.process_time()
sampler.run(jax.random.PRNGKey(0))
samples = sampler.get_samples(group_by_chain=True)
population = np.stack([np.stack([samples[f"{row}_{name}"] for name in PRIORS], 2) for row in ("mean", "sd")], 2)
np.savez(folder / "hssm.npz", seconds=time.process_time() - start, draws=population)
