"""Rows as callers send them, made ready for the table reader."""
