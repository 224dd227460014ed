"""Entries that are read in the packed form must be just what pydantic's own reading gives."""

import copy
import pickle
import tracemalloc
from pathlib import Path

import pytest
from pydantic import TypeAdapter, ValidationError

from hookhost import Entry
from hookhost.session.parser import parser

PLAIN = TypeAdapter(Entry)
LINES = Path(__file__).with_name("format-1.jsonl").read_bytes().splitlines()[1:]
CUSTOM = '{"id":"a","parent_id":null,"time":1,"type":"custom","plugin":"p","kind":"k"%s}'


@pytest.mark.parametrize(
    "used",
    [
        lambda entry: entry,
        repr,
        copy.deepcopy,
        lambda entry: pickle.loads(pickle.dumps(entry)),
        lambda entry: entry.model_copy(update={"time": 0}),
        lambda entry: entry.model_dump_json(exclude_unset=True),
        lambda entry: (entry.model_extra, entry.model_fields_set, dict(entry)),
    ],
)
def test_a_packed_entry_acts_as_a_plain_one(used):
    assert [used(parser()(line)) for line in LINES] == [used(PLAIN.validate_json(line)) for line in LINES]


@pytest.mark.parametrize("data", ["", *(f',"data":{each}' for each in ("null", "1", '"1"', "[{}]", '{"a":{"b":1.0}}'))])
def test_any_json_value_is_read_as_it_is(data):
    assert repr(parser()(CUSTOM % data)) == repr(PLAIN.validate_json(CUSTOM % data))


@pytest.mark.parametrize("more", [',"unknown":1', ',"time":"noon"', ',"__pydantic_private__":{"a":1}'])
def test_what_is_no_entry_is_refused(more):
    with pytest.raises(ValidationError):
        parser()(CUSTOM % more)


def test_entries_are_packed_however_many_plain_ones_came_before():
    def memory(parse):
        tracemalloc.start()
        entries = [parse(line) for line in LINES * 100 if b'"type":"message"' in line]
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return held / len(entries)

    parse = parser()
    assert memory(PLAIN.validate_json) * 0.8 > memory(parse)


def test_a_packed_entry_is_frozen():
    with pytest.raises(ValidationError, match="frozen"):
        parser()(LINES[0]).time = 0
