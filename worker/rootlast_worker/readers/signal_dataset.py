"""Opens a published Signal Dataset to read its metadata and annotations."""

import os
from contextlib import AbstractContextManager

import signal_dataset as sds
from signal_dataset import storage

from rootlast_worker.errors import StorageError, UserError
from rootlast_worker.storage import is_local

# Large enough that reading one row from each annotation set evicts no other set's shard.
MAX_CACHED_SHARDS = 16


class _HybridStagingArea(storage.ShardStagingArea):
    """Downloads each metadata or annotation shard in one request.

    The library's default for `gs://` is range requests for every record. That suits only data
    shards, which can be much larger than the requested records.
    """

    def __init__(self, objects: storage.ObjectStore, root: str) -> None:
        self._root = root
        self._download_staging = storage.EphemeralFileStaging(
            objects=objects, max_open_shards=MAX_CACHED_SHARDS
        )
        self._range_staging = storage.default_staging(objects, root=root)

    def stage(self, uri: str, *, generation: int | None = None) -> AbstractContextManager[str]:
        is_small = uri.startswith((f"{self._root}/objects/metadata/", f"{self._root}/annotations/"))
        staging_area = (
            self._download_staging if is_small and uri.startswith("gs://") else self._range_staging
        )
        return staging_area.stage(uri, generation=generation)


def open_dataset(uri: str) -> sds.Dataset:
    # The library rejects a root that is a symbolic link.
    root = os.path.realpath(uri) if is_local(uri) else uri
    try:
        objects = storage.object_store_for(root, root_is_directory=True)
        shards = storage.ArrayRecordShardStore(staging=_HybridStagingArea(objects, root))
        return sds.open(root, object_store=objects, shard_store=shards)
    except FileNotFoundError as error:
        raise UserError(f"There is no published dataset at {uri}: {error}") from error
    except sds.CorruptDatasetError as error:
        raise UserError(f"{uri} is not a readable Signal Dataset: {error}") from error
    except OSError as error:
        raise StorageError(f"Could not read {uri}: {error}") from error
