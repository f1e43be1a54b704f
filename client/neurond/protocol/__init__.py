"""The conventions that the client and the server share, and the one code for each."""
