"""`BINARY=target/debug/datax-arrow python -B -m unittest tests.odps.cases`, with PyODPS."""

from .committing import Committing
from .mistakes import Mistakes
from .reading import Reading
from .values import Values

__all__ = ["Committing", "Mistakes", "Reading", "Values"]
