"""Directory names shared by the code that creates them and the code that formats errors."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent
TEMPORARY_PREFIX = ".rootlast-tmp-"
CODE_DIRECTORY_PREFIX = "rootlast-code-"
ANCESTOR_DIRECTORY_NAME = "_"
FILE_DIRECTORY_PREFIX = "rootlast_user_"
