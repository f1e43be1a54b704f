"""Answering rows with a loaded version, for every transport."""
