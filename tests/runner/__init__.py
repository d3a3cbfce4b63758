"""The code behind `tests/run`."""
