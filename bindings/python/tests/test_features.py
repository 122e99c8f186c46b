import os
import threading

import numpy as np
import pytest

import attick

BOOKS = """symbol,time_ns,ask_price_1,ask_size_1,bid_price_1,bid_size_1
A,10,101,7,99,5
"=B,1",20,11,1,9,3
A,30,101,7,,
A,40,102,1,100,3
"""


@pytest.fixture
def books(tmp_path):
    path = tmp_path / "books.csv"
    path.write_text(BOOKS)
    return path


def test_rows_come_with_time_symbol_and_mid(books):
    found = attick.features(books, attick.Features(levels=1))
    assert found.rows.dtype == np.float32
    assert found.columns == ["ask_bps_1", "ask_log_size_1", "bid_bps_1", "bid_log_size_1"]
    np.testing.assert_allclose(found.rows[0], [100, np.log(8), -100, np.log(6)], rtol=1e-7)
    assert found.time_ns.tolist() == [10, 20, 40]
    assert found.symbol.tolist() == ["A", "=B,1", "A"]
    assert found.mid.tolist() == [100, 10, 101]


def test_a_file_that_goes_back_in_time_marks_a_reset(books):
    found = attick.features([books, str(books)], attick.Features(1, columns="mid_return"), symbols="A")
    assert found.rows.ravel().tolist() == [0, 100, 0, 100]
    assert found.reset.tolist() == [False, False, True, False]


def test_fixed_scaling_from_training_rows_standardises_them():
    plain = attick.features(None, attick.Features(levels=2), ticks=5000, seed=3).rows.astype(np.float64)
    recipe = attick.Features(levels=np.int64(2), mean=plain.mean(0), std=plain.std(0))
    scaled = attick.features(None, recipe, ticks=5000, seed=3).rows
    np.testing.assert_allclose(scaled, (plain - plain.mean(0)) / plain.std(0), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"levels": 0}, "`levels` from 1"),
        ({"levels": 1, "columns": ["sprad"]}, "sprad"),
        ({"levels": 1, "mean": [0], "std": [1]}, "expected 4 values"),
        ({"levels": 1, "mean": [np.nan] * 4, "std": [1] * 4}, "finite `mean`"),
        ({"levels": 1, "every": 2, "changes": 1}, "found both"),
    ],
)
def test_a_bad_recipe_is_refused_when_it_is_made(arguments, message):
    with pytest.raises(ValueError, match=message):
        attick.Features(**arguments)


def test_bad_feeds_raise_the_usual_errors(books, tmp_path):
    with pytest.raises(ValueError, match="2 levels .* found 1"):
        attick.features(books, attick.Features(levels=2))
    with pytest.raises(FileNotFoundError):
        attick.features(tmp_path / "absent.csv", attick.Features(levels=1))
    with pytest.raises(ValueError, match="empty list"):
        attick.features([], attick.Features(levels=1))


def test_the_interpreter_lock_is_released(tmp_path):
    # The reader waits on a pipe that only another Python thread can fill.
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(target=pipe.write_text, args=(BOOKS,))
    writer.start()
    assert len(attick.features(pipe, attick.Features(levels=1))) == 3
    writer.join()
