"""`python -m rootlast_worker COMMAND`."""

import os
import sys

from rootlast_worker.runtime.environment import WORKER_ENVIRONMENT

# Python and the native libraries read these variables only at startup.
if not WORKER_ENVIRONMENT.items() <= os.environ.items():
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | WORKER_ENVIRONMENT)

from rootlast_worker.commands import main

main()
