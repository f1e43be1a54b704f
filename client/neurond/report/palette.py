"""The names of the colours that charts use, and the text of their ticks."""

HUES = [f"hue{index}" for index in range(9)]
SHADES = [f"shade{index}" for index in range(8)]
# Stand-ins, each of which becomes a CSS class. The real colours depend on the reader's theme.
PAINT = {
    name: f"#0000{index:02x}"
    for index, name in enumerate(["ink", "muted", "rule", "paper", *HUES, *SHADES], 1)
}

_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))


def tick(value: float, _: object = None) -> str:
    size, unit = next((pair for pair in _UNITS if pair[0] <= abs(value) < 1e15), (1, ""))
    if abs(value) < 1e4:  # a year stays a year
        size, unit = 1, ""
    return f"{value / size + 0.0:.12g}{unit}".replace("-", "\N{MINUS SIGN}")
