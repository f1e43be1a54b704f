"""A trained model, the meaning of its outputs, and its file."""
