import pytest
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from hookhost import ToolResult


def test_a_number_is_taken_only_if_it_can_be_read_back():
    longest = 1 - 2**14_000
    assert from_json(to_json(ToolResult(content=(), details=longest)))["details"] == longest
    with pytest.raises(ValidationError, match="over 14,000 bits"):
        ToolResult(content=(), details={"n": 10**5000})
