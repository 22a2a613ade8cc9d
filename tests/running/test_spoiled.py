from tests.support.spoiling import SPOILINGS, measure


def test_under_every_kind_of_spoiling_a_row_is_right_or_named_as_failed(tmp_path):
    outcome = measure(tmp_path, rows=900, share=0.3, seed=0, size=3)
    assert set(outcome.kinds) == {None, *SPOILINGS}
    assert outcome.kept_its_promise, outcome
    assert outcome.rows["right"] > 850
