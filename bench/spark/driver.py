"""The driver program of a Dataproc batch."""

from rootlast_worker.spark import main

main()
