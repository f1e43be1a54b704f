"""The server as a whole: putting it together, running it and measuring it."""
