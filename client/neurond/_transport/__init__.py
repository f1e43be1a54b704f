"""Reaching a server: channels, tokens, retries and local mode."""
