import itertools
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kgjax.engine import threads


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 3)


def blas_threads():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


@pytest.mark.parametrize("count", [0, 1, 2, 3, 10])
def test_results_ahead_come_in_order(count):
    assert list(threads.ahead_in_threads(lambda n: n * n, range(count))) == [
        n * n for n in range(count)
    ]


def test_values_run_side_by_side_and_only_a_few_ahead():
    meeting, values = threading.Barrier(2, timeout=20), itertools.count()
    results = threads.ahead_in_threads(lambda n: meeting.wait() * 0 if n < 2 else n, values)
    assert list(itertools.islice(results, 4)) == [0, 0, 2, 3]
    assert next(values) <= 4 + 3
    results.close()


def test_blas_gets_its_threads_back_after_uses_that_overlap():
    with threadpool_limits(2, "blas"):
        if (before := blas_threads()) <= {1}:
            pytest.skip("BLAS has no threads here")
        first, second = (threads.ahead_in_threads(abs, range(9)) for _ in range(2))
        next(first), next(second)
        first.close()
        assert blas_threads() == {1}
        second.close()
        assert blas_threads() == before
