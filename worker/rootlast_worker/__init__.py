"""The rootlast worker: runs user code, and writes shards and receipts."""

__version__ = "0.1.0"
