from tests.commit.conftest import git
from tests.released.conftest import release, stored

__all__ = ["git", "release", "stored"]
