"""Code that both the client and the server use, so that they agree on formats and names."""
