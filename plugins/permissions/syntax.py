"""tree-sitter's parse of a command, within the limits."""

import functools
import time

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from .limits import MAX_COMMANDS, MAX_DEPTH, MAX_PARSER_SECONDS, MAX_PIPES, MAX_TOKENS, Uncheckable

ALWAYS_QUICK = 256  # bytes


def syntax_tree(source: bytes) -> Node:
    if source.count(b"|") > MAX_PIPES:
        raise Uncheckable(f"over {MAX_PIPES:,} of the character |")
    if len(source) > ALWAYS_QUICK:
        _parse_against_the_clock(source)
    # A parser refuses a second thread, and one that was stopped would go on from there, so each parse has its own.
    root = Parser(_bash()).parse(source).root_node
    if root.descendant_count > MAX_DEPTH:
        _check_size(root)
    return root


@functools.cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _parse_against_the_clock(source: bytes) -> None:
    """Only a parse that reads from a function can be stopped, and its tree is slow to read, so this is a trial."""
    give_up, view = time.thread_time() + MAX_PARSER_SECONDS, memoryview(source)
    try:
        Parser(_bash()).parse(lambda at, _: view[at:], progress_callback=lambda *_: time.thread_time() > give_up)
    except ValueError:
        raise Uncheckable("syntax that takes too long to parse") from None


def _check_size(root: Node) -> None:
    if root.descendant_count > MAX_TOKENS:
        raise Uncheckable(f"over {MAX_TOKENS:,} words and operators")
    level, commands = [root], 0
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.children]
        commands += sum(node.type == "command" for node in level)
        if commands > MAX_COMMANDS:
            raise Uncheckable(f"over {MAX_COMMANDS} commands")
        if not level:
            return
    raise Uncheckable(f"over {MAX_DEPTH} levels of nesting")
