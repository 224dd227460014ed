from typing import Annotated

import pytest

from hookhost import tool


@pytest.mark.parametrize(
    "parameters",
    [
        "text: {str}",
        "words: list[{str}], grid: list[list[{float}]], limit: {int} = 10",
        "z: {int}, a: {float}, ctx, title: {bool} = False",
        "schema: {str} = 'é', _id: {float} = 3, *, default: {int} = -1",
        "properties: {str}, ratio: {float} = 0.5, missing: {str} = None",
    ],
)
def test_plain_parameters_get_the_very_schema_that_pydantic_gives(parameters):
    def schema(spelling):
        scope = {"Annotated": Annotated}
        types = {name: spelling.format(name) for name in ("str", "int", "float", "bool")}
        exec(f"def function({parameters.format(**types)}): ...", scope)
        found = tool(scope["function"]).input_schema
        return found, list(found["properties"])

    assert schema("{}") == schema("Annotated[{}, None]")
