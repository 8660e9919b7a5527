import pytest
from hypothesis import settings

pytest.register_assert_rewrite("service.support")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_secret(tmp_path_factory):
    """Tests, and the processes they start, never touch the user's own secret."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("ASKANCE_SECRET", "a secret for tests")
        yield
