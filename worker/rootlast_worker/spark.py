"""The import path that staged drivers use. It must exist in every image."""

from rootlast_worker.runners.spark import main

__all__ = ["main"]
