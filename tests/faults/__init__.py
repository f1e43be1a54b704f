"""The fault harness. Each scenario's `run` raises if a promise is broken, and returns its figures."""
