"""What every other part of the server uses: errors, limits, logs and names."""
