"""Install the committed package from a built wheel and from a git URL, and analyse the demo with each, elsewhere."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1].absolute()
VERDICT = """
from pathlib import Path
from bids_prl.demo import findings, three_groups
from bids_prl.config.study_file import load_study

load_study("lesage2017")
table = findings.compare_with_truth(Path("out"), three_groups.SCENARIO)
assert (table["planted"] & table["found"]).all() and Path("out/report.html").exists(), table.to_string()
print(f"Found all {len(table)} planted effects, and no others.")
"""

if __name__ == "__main__":
    for route in ("wheel", "git"):
        with TemporaryDirectory() as folder:

            def run(*command, cwd=folder):
                subprocess.run(command, cwd=cwd, check=True)

            run(sys.executable, "-m", "venv", "env")
            source = f"git+{ROOT.as_uri()}"
            if route == "wheel":
                run("env/bin/pip", "wheel", "--quiet", "--no-deps", source)
                (source,) = Path(folder).glob("*.whl")
            run("env/bin/pip", "install", "--quiet", source)
            run("env/bin/bids_prl_demo", "demo", "--simulate-only")
            for level in ("participant", "group"):
                run("env/bin/bids_prl", "demo/bids", "out", level)
            run("env/bin/python", "-c", VERDICT)
