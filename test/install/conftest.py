import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture
def folder(tmp_path):
    """Empty, outside the checkout, and with an awkward name."""
    path = tmp_path / "où ça"
    path.mkdir()
    return path
