"""The documents exchanged with the control plane. tests/contract checks them against zod's."""

CONTRACT_VERSIONS = (1, 2)
"""Version 2 adds `table` to the plan and to a success receipt."""
OBSERVATION_CONTRACT_VERSION = 1
