from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from reeds_ros.errors import DataError
from reeds_ros.log import open_run


def test_an_error_comes_whole_out_of_a_worker_process(tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool, pytest.raises(DataError) as caught:
        pool.submit(open_run, tmp_path / "absent").result(300)
    assert str(caught.value) == f"{tmp_path / 'absent'}: {caught.value.cause}"
