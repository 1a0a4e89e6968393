"""Install a list of pinned conda-forge packages into a folder, with no conda at hand."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def main(pins, prefix):
    records = await solve(["conda-forge"], Path(pins).read_text().split(), virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
