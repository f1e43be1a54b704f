"""Turning a caller's arguments and data into messages."""
