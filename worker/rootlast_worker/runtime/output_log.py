"""Forwards the output of child processes to this process's log, up to an optional limit."""

import sys


class OutputLog:
    def __init__(self) -> None:
        self.max_bytes: int | None = None
        self._byte_count = 0

    def write(self, chunk: bytes) -> None:
        previous_count, self._byte_count = self._byte_count, self._byte_count + len(chunk)
        if self.max_bytes is not None and self._byte_count > self.max_bytes:
            if previous_count > self.max_bytes:
                return
            notice = (
                f"\nrootlast: this process has logged {self.max_bytes} bytes of the plugin's "
                "output, and omits the rest. A failed attempt still reports the end of its own.\n"
            )
            chunk = chunk[: self.max_bytes - previous_count] + notice.encode()
        sys.stderr.buffer.write(chunk)
        sys.stderr.buffer.flush()


output_log = OutputLog()
"""Shared by all children of this process, so that a restarted child gets no new allowance."""
