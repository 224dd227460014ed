import ast
import subprocess
import sys
from pathlib import Path

import hookhost


def test_type_checkers_are_told_of_exactly_the_names_that_there_are():
    listed = ast.parse(Path(hookhost.__file__).with_suffix(".pyi").read_text()).body[-1].value
    assert set(ast.literal_eval(listed)) == set(hookhost.__all__)
    assert all(getattr(hookhost, name) is not None for name in hookhost.__all__)


def test_any_name_can_be_the_first_that_a_program_imports():
    program = """
import os, sys
import asyncio, pluggy, pydantic.fields, pydantic.main
import hookhost

first = {}
for line in open(hookhost.__file__ + "i").read().split("\\nfrom .")[1:]:
    first[line.split()[0]] = line.replace("(", "").split("import")[1].split()[0].strip(",")
for name in first.values():
    if not os.fork():
        getattr(hookhost, name)
        os._exit(0)
    if os.wait()[1]:
        sys.exit(name)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
