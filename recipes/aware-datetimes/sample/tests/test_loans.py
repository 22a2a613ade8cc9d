from datetime import datetime

from loans import is_overdue


def test_an_old_loan_is_overdue():
    assert is_overdue(datetime(2020, 1, 1))
