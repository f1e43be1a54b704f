"""Versions of models: describing, publishing and loading them."""
