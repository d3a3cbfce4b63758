"""Moves data between files, databases and data frames, exactly.

Each call runs the `datax-arrow` program that this package installs. Its log goes to the logger
`datax_arrow`.
"""

from ._api import copy, read, run
from ._errors import Error
from ._options import CopyOptions, ReadOptions, RunOptions
from ._report import Report
from ._source import ArrowSource
from ._stream import Stream

__all__ = [
    "ArrowSource",
    "CopyOptions",
    "Error",
    "ReadOptions",
    "Report",
    "RunOptions",
    "Stream",
    "copy",
    "read",
    "run",
]
