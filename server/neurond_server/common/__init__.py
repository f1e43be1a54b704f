"""What every other part of the server uses: errors, limits, logs, names and links between processes."""
