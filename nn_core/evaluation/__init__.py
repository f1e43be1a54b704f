"""Scoring a model's answers against the true ones."""
