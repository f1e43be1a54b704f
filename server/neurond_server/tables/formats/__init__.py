"""File formats, each read as blocks of raw cells."""
