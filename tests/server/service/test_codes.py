"""Numbers that are codes, through the service."""

import numpy as np
import pandas as pd

from support.core import pair_table


def test_callers_send_a_code_as_a_number_and_are_told_how_it_was_used(client):
    inputs, y = pair_table(3000)
    table = pd.DataFrame(inputs).astype({"shop": int}).assign(y=y)
    client.train("shops", table, target="y", epochs=4, hidden=[16])
    shop = next(each for each in client.get_version("shops").columns if each.name == "shop")
    assert shop.kind == "number" and shop.reason.endswith("used as a code, with 80 values")

    rows = [*table.drop(columns="y")[:3].to_dict("records"), {"shop": 7, "price": 0.0, "item": "a"}]
    together = client.predictions("shops", rows)
    assert together.unknown == {"shop": 1}
    alone = [client.predictions("shops", [row]).values[0] for row in rows]
    np.testing.assert_array_equal(alone, together.values)
