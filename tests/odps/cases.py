"""`BINARY=target/debug/datax-arrow python -B -m unittest tests.odps.cases`, with PyODPS installed.

With `ODPS_FROM_SOURCE=1`, the plugins are those of the working tree, not those in the binary.
"""

from .committing import Committing
from .mistakes import Mistakes
from .reading import Reading
from .values import Values

__all__ = ["Committing", "Mistakes", "Reading", "Values"]
