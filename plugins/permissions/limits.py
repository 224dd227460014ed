"""How much of a call is looked at. A verdict blocks the event loop, so past these the call is asked about instead."""

MAX_BYTES = 100_000
MAX_COMMANDS = 500
MAX_PIPES = 2000  # the parser's time grows with the square of a pipeline's length
MAX_TOKENS = 10_000
MAX_DEPTH = 200  # each `&&` of a chain is a level too
MAX_PATH_PARTS = 2000
MAX_PARSER_SECONDS = 0.25  # of processor time; the parser is slow only on syntax errors
# Of work on one command: a word that is tried as part of a wrapped command costs 1, and a file FILE_COST.
MAX_WORK = 100_000
FILE_COST = 20
MAX_PATTERN = 1000  # characters, in a wildcard or in a rule that is not about commands


class Uncheckable(Exception):
    """The call is past a limit. The text says what it has, as in "over 500 commands"."""
