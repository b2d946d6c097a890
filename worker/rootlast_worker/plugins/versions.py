"""The declared version of each built-in plugin, which takes the place of its source hash.

Increment a version whenever the plugin's output changes. tests/plugins/test_versions.py pins the
output of each version.
"""

import hashlib

# By entry point value.
VERSIONS = {
    "rootlast_worker.plugins.narrowband:generate": 1,
    "rootlast_worker.plugins.projections:iq": 1,
    "rootlast_worker.plugins.projections:spectrogram": 1,
    "rootlast_worker.plugins.caption:annotate": 1,
}

# Stored runs and datasets record this digest for version 1 of every built-in. Never change it.
_VERSION_1_SHA256 = "3178613c4d32ceff4dc6a30decb4360f72e9532e6431b00b4adced3a86004789"


def get_version_sha256(entry_point_value: str) -> str:
    version = VERSIONS[entry_point_value]
    if version == 1:
        return _VERSION_1_SHA256
    return hashlib.sha256(f"{entry_point_value}@{version}".encode()).hexdigest()
