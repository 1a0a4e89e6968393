"""Write tests/fitting/pyhgf.tsv: pyhgf's trajectories for made-up inputs. It needs an environment with pyhgf."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd

jax.config.update("jax_enable_x64", True)

from pyhgf.model import HGF  # noqa: E402  (after the precision is set)

trial = np.arange(90)
paid = 1.0 * (np.random.default_rng(0).random(len(trial)) < np.where((trial > 40) & (trial // 10 % 2 == 0), 0.2, 0.8))
tables = []
for omega2, omega3 in ((-3.0, -6.0), (-0.5, -3.0)):
    network = HGF(3, "binary", "standard", tonic_volatility={"2": omega2, "3": omega3}).input_data(paid)
    first, second, third = (network.node_trajectories[node] for node in range(3))
    columns = {"expected": first["expected_mean"], "uncertainty": second["expected_precision"] ** -0.5}
    columns |= {"volatility": third["expected_mean"], "weighted_error": second["mean"] - second["expected_mean"]}
    tables.append(pd.DataFrame({"omega2": omega2, "omega3": omega3, "paid": paid} | columns))
pd.concat(tables).to_csv(
    Path(__file__).parents[1] / "tests/fitting/pyhgf.tsv", sep="\t", index=False, float_format="%.11g"
)
