"""Running training jobs in worker processes, and following them."""
