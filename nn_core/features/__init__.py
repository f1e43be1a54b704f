"""Choosing a table's useful columns, and encoding them as the numbers that networks read."""
