"""The code behind `benches/run`."""
