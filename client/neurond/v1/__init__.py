"""Stubs generated from proto/neurond/v1 by scripts/generate-stubs."""
