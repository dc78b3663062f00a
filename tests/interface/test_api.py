import inspect

import pytest

import roadsight

FUNCTIONS = [name for name in roadsight.__all__ if inspect.isfunction(getattr(roadsight, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_functions_docstring_names_each_argument(name):
    function = getattr(roadsight, name)
    unnamed = [
        argument for argument in inspect.signature(function).parameters if f"{argument}: " not in function.__doc__
    ]
    assert unnamed == []
