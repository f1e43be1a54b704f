"""Typed columns, the form in which a table reaches a model."""
