"""Fails the image build on errors that would otherwise occur in a billed batch."""

import subprocess
import sys
import tempfile
from importlib import import_module, metadata, util
from pathlib import Path

# The worker imports these only when a run needs them.
LIBRARIES = ["google.cloud.secretmanager", "google.cloud.storage", "google.genai", "pyarrow"]
PLUGIN_KINDS = ["generators", "projections", "annotators"]


def main() -> None:
    if util.find_spec("pyspark"):
        sys.exit("The image must not contain pyspark: Dataproc mounts its own.")
    if not callable(import_module("rootlast_worker.spark").main):
        sys.exit("The staged driver calls rootlast_worker.spark.main, which is not callable.")
    for library in LIBRARIES:
        import_module(library)
    for kind in PLUGIN_KINDS:
        for plugin in metadata.entry_points(group=f"rootlast.{kind}"):
            plugin.load()
    # Libraries write their caches to the home directory, so it must be writable.
    tempfile.TemporaryFile(dir=Path.home()).close()
    subprocess.run([sys.executable, "-m", "rootlast_worker", "probe"], input=b"{}", check=True)


if __name__ == "__main__":
    main()
