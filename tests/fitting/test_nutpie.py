import subprocess
import sys

SESSION = """
import sys
import numpy as np
import bids_prl

people = {"alpha": np.linspace(0.3, 0.7, 6), "beta": np.full(6, 4.0)}
bids_prl.fit(bids_prl.simulate("delta", people, schedule=bids_prl.Schedule(60)), "delta", progress=False)
assert "arviz" not in sys.modules

import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

density, kept = lambda x: (-x @ x / 2, -x), lambda x: {"x": x}
model = from_pyfunc(1, lambda: density, lambda *_: kept, [np.dtype(float)], [(1,)], ["x"])
trace = nutpie.sample(model, chains=1, seed=0, progress_bar=False)

import arviz

print(float(trace.posterior["x"].std()), float(arviz.ess(trace)["x"][0]))
"""


def test_a_fit_loads_no_arviz_and_leaves_nutpie_whole_for_its_user():
    done = subprocess.run([sys.executable, "-c", SESSION], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    sd, ess = map(float, done.stdout.split())
    assert 0.8 < sd < 1.2
    assert ess > 100
