"""Tasks sent to a Dask cluster, whose workers see the same files under the same paths. Dask does the scheduling."""

import logging
import pickle
import zlib
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from bids_prl import __version__
from bids_prl.errors import ClusterError, UsageError
from bids_prl.runtime.caches import cache_folder, use_cache
from bids_prl.runtime.threads import Item, Result, single_threaded_blas

try:
    import cloudpickle
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError
except ImportError:
    raise UsageError('--scheduler needs Dask. Install it from the source folder: pip install ".[dask]".') from None

log = logging.getLogger(__name__)

_PATIENCE = 10  # seconds


def map_on_cluster(
    address: str, task: Callable[[Item, int], Result], items: Sequence[Item]
) -> Generator[Result, None, None]:
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError):
        raise ClusterError(
            f"--scheduler {address}: no Dask scheduler answers there. Start one, and give its tcp://HOST:PORT."
        ) from None
    with client:
        if not client.nthreads():
            log.info("The scheduler has no workers yet. Waiting for some.")
        # Everything travels as tasks, as Dask cannot remake scattered data that dies with a worker.
        shared, packed = client.submit(bytes, _packed(task)), list(map(_packed, items))
        futures = deque(
            client.map(_on_worker, packed, pure=False, task=shared, version=__version__, cache=cache_folder())
        )
        try:
            while futures:
                yield futures.popleft().result()
        except KilledWorker:
            raise ClusterError(
                f"The workers of {address} died again and again on one task. Give each thread more memory, "
                "then run the same command to resume."
            ) from None
        except (CancelledError, CommClosedError):
            raise ClusterError(f"The scheduler at {address} has gone. Run the same command to resume.") from None


def _packed(value: Any) -> bytes:
    return zlib.compress(cloudpickle.dumps(value), 1)


def _on_worker(item: bytes, task: bytes, version: str, cache: Path) -> Any:
    if version != __version__:
        raise UsageError(f"A worker has bids_prl {__version__}, and this is {version}. Install the same everywhere.")
    use_cache(cache)  # before unpickling loads the libraries
    single_threaded_blas()
    return pickle.loads(zlib.decompress(task))(pickle.loads(zlib.decompress(item)), 1)
