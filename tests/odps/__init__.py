"""The MaxCompute plugins, run by the real program and the real PyODPS against a test double."""
