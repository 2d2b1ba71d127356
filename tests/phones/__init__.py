import pytest

each_target = pytest.mark.parametrize("to", ["litert", "executorch"])
