import json

import numpy as np
import pytest

from neurond.results import Classifications
from neurond.results.rows import json_lines, json_rows


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_json_lines_are_what_the_json_module_writes_for_each_row(rows):
    kept = {'100% "id"': ["a\nb", "\u2028é, %s", ""][:rows]}
    indices, scores = np.array([0, -1, 1])[:rows], np.array([[0.7, 0.3], [0.5, 0.5], [1e-9, 1]])[:rows]
    part = Classifications(1, [True, False], indices, scores, None, {}, kept, 0)
    assert json_lines(part) == "".join(json.dumps(row) + "\n" for row in json_rows(part))
    assert json_lines(part).count("\n") == rows
