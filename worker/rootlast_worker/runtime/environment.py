"""The environment variables of every process that runs user code. The CLI reads the same file."""

import os

with open(os.path.join(os.path.dirname(__file__), "environment.txt"), encoding="ascii") as _file:
    WORKER_ENVIRONMENT = dict(line.strip().split("=") for line in _file if line[0] != "#")
