import pytest

# pytest explains a failed `assert` only in test files, and in the modules named here.
pytest.register_assert_rewrite("tests.helpers", "tests.support")
