"""The automatic recipe: choosing, training and blending networks for a table."""
