"""Parts of the server whose libraries are installed on request."""

from importlib.util import find_spec

from nn_core.errors import InputError

# The option that switches each on, with its extra and a module that this installs.
_EXTRAS = {"database": ("postgres", "psycopg"), "blobs": ("s3", "obstore"), "ray": ("ray", "ray")}


def require(*options: str) -> None:
    if missing := [option for option in options if not find_spec(_EXTRAS[option][1])]:
        extras = ",".join(_EXTRAS[option][0] for option in missing)
        raise InputError(f"needs more of neurond: in its checkout, pip install '.[{extras}]'", missing[0])
