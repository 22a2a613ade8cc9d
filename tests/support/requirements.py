"""What the tests need of the machine. CI must have all of it, so that no test there is skipped unseen."""

import os

import pytest


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
