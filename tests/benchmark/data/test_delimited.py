import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cp_benchmark.data.readers import delimited
from cp_plugins import InputError

CELLS = st.text('aé語😀", \n', max_size=6)


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=8), st.integers(1, 9))
def test_cells_are_the_same_wherever_the_pieces_end(rows, piece):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_PIECE", piece)
        assert delimited._quotes_are_regular(text.getvalue(), ",")
        found = delimited.rectangle(text.getvalue(), ",", 3, 1)
    assert list(zip(*(cells.to_pylist() for cells in found.columns), strict=True)) == rows


def test_a_stray_quote_in_a_later_piece_is_refused_with_its_line(monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE", 3)
    with pytest.raises(InputError, match="line 4: a quote is stray"):
        delimited.rectangle('"a\nb",1\nc,2\n"d,3\ne,4\n', ",", 2, 1)
