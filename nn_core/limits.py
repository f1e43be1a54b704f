"""The largest models that the core will make."""

MAX_LAYERS = 256
MAX_PARAMETERS = 100_000_000
MAX_NEURONS = 1_000_000
MAX_CLASSES = 10_000
