"""The HTML report on a version. It needs the `report` extra.

Only `page`, `canvas`, `charts` and `regions` load Matplotlib.
"""
