"""The client: one class for a remote server and for local mode."""

from neurond._answering import Answering
from neurond._managing import Managing
from neurond._training import Teaching


class Client(Teaching, Answering, Managing):
    """Trains and queries networks. Threads may share one.

    Wherever rows are taken, they may be a file's path or bytes, an open file, a pandas, Polars or
    Arrow frame, an array, a list of rows, a dict of columns or an uploaded dataset, of any size.
    Wherever a version is meant, `network` is NAME for the live one, NAME@NUMBER or NAME@ALIAS.
    """
