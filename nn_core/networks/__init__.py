"""A network's shape, its parameters and their initial values."""
