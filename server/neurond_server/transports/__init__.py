"""The protocols by which callers reach the service."""
