"""PyODPS and pyarrow, for all the other modules."""

import os
import sys
from types import SimpleNamespace

# PyODPS would let these replace the job's keys and endpoints.
for _name in [name for name in os.environ if name.startswith("ODPS_")]:
    del os.environ[_name]

try:
    import odps
    import odps.tunnel.io.types
    import odps.tunnel.io.writer
    import pyarrow as pa
    import pyarrow.compute as pc
    import requests
    import urllib3
except ImportError as error:
    sys.exit(f"{error}; install it: {sys.executable} -m pip install 'pyodps>=0.13.3' pyarrow")

__all__ = ["odps", "pa", "pc", "requests", "urllib3"]

# Otherwise times are shifted to the machine's zone.
odps.options.local_timezone = False
# Otherwise each step asks where the web console is.
odps.options.use_legacy_logview = True
# Its Arrow writer needs pandas only to ask whether it was given a DataFrame.
if odps.tunnel.io.writer.pd is None:
    odps.tunnel.io.writer.pd = SimpleNamespace(DataFrame=())
