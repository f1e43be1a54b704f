import gc
import weakref

import numpy as np

from neurond_server.prediction.read_ahead import ReadAhead
from support.servers import wait_for


def test_a_stream_that_fails_frees_its_rows_without_the_collector():
    made = []

    def items():
        made.append(weakref.ref(rows := np.zeros(3)))
        yield rows
        raise ValueError("a bad row")

    def read():
        try:
            with ReadAhead(items(), len, 100) as ahead:
                list(ahead.groups(linger=False))
        except ValueError as error:
            return str(error)

    gc.disable()
    try:
        assert read() == "a bad row"
        wait_for(lambda: made[0]() is None)
    finally:
        gc.enable()
