"""A package, so that no other `tests` on the path can shadow `tests.runner`."""
