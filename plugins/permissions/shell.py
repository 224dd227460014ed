"""Reads a shell command with a parser.

tree-sitter gives the structure, but it is not bash: it overlooks some substitutions, and joins or splits words in
its own way. So nothing is taken on its word. Every byte of the text must be accounted for, in order, by a token
listed here, a word that words.py accepts, or plain white space. Anything else is not understood.
"""

import contextlib
import os
import re
import sys
from collections.abc import Iterator

from tree_sitter import Node

from .script import ASSIGNMENT, CLOSERS, OPENERS, RESERVED, START, Command, Redirect, Script
from .syntax import syntax_tree
from .words import SUBSTITUTION, NotUnderstood, Word, read_word

MAX_FOLDERS = 16
GROUPS = frozenset(
    {
        "program", "list", "pipeline", "subshell", "compound_statement", "negated_command", "redirected_statement",
        "if_statement", "elif_clause", "else_clause", "do_group",
    }
)  # fmt: skip
OPERATORS = frozenset({"&&", "||", "|", "|&", ";", "&"})
SUBSTITUTIONS = ("command_substitution", "process_substitution")
MAY_SUBSTITUTE = re.compile(rb"[(`]")
BLANKS = re.compile(rb"(?:[ \t]|(?<=[ \t])\\\n)*")
BLANK_LINES = re.compile(rb"(?:[ \t\n]|(?<=[ \t\n])\\\n)*")


def read_script(text: str) -> Script:
    source = text.encode()
    root = syntax_tree(source)
    try:
        if control := re.search(r"[\0-\x08\x0b-\x1f\x7f]", text):
            raise NotUnderstood(ascii(control[0]))
        return _Reader(source).script(root)
    except NotUnderstood as error:
        return Script(list(_guesses(root)), doubt=str(error)[:60] or text[:60])  # never empty, so never taken for none


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _guesses(root: Node) -> Iterator[Command | Redirect]:
    """Good enough to refuse a command by, never to allow one."""

    def guess(node: Node) -> Word:
        with contextlib.suppress(NotUnderstood):
            return read_word(_text(node).strip())
        return Word(_text(node), known=False)

    nodes = [root]
    while nodes:
        nodes += reversed((node := nodes.pop()).children)
        if node.type == "command" and (name := node.child_by_field_name("name")):
            yield Command([*map(guess, [name, *node.children_by_field_name("argument")])], _text(node))
        elif node.type == "file_redirect" and (target := node.child_by_field_name("destination")):
            yield Redirect(guess(target), writes=">" in _text(node))


class _Reader:
    """`_last` is the latest token, or "word". `_here` are the folders that the shell may be in now."""

    def __init__(self, source: bytes) -> None:
        self._source, self._position, self._last = source, 0, ";"
        self._steps: list[Command | Redirect] = []
        self._here = self._anywhere = self._redirect_from = START
        self._after_cd: frozenset[str] | None = None
        self._loops = self._substitutions = 0

    def script(self, root: Node) -> Script:
        self._statement(root)
        if root.has_error or not BLANK_LINES.fullmatch(self._source, self._position):
            raise NotUnderstood(self._source[self._position :].decode(errors="replace").strip() or "its syntax")
        return Script(self._steps)

    def _statement(self, node: Node) -> None:
        match node.type:
            case "command" | "declaration_command" | "test_command":
                self._command(node, list(_flattened(node)))
            case "variable_assignment":
                self._command(node, [node])
            case "file_redirect" | "herestring_redirect":
                self._redirect(node)
            case "heredoc_redirect":
                self._heredoc(node)
            case "while_statement" | "for_statement":
                self._loop(node)
            case "comment" if self._source[node.start_byte - 1 : node.start_byte] in b" \t\n":
                self._advance(node, newline=True)
            case kind if kind in GROUPS and not _text(node).startswith("(("):
                for child in node.children:
                    self._statement(child)
            case kind if kind in OPERATORS or kind == ")":
                self._advance(node, newline=kind == ")")
                self._separate(kind)
            case kind if kind in OPENERS or kind in CLOSERS:
                self._begin(node)
                self._advance(node, newline=True)
                if kind != "(" and self._source[node.end_byte : node.end_byte + 1] not in b" \t\n;&|)":
                    raise NotUnderstood(kind)
                self._separate(kind)
            case _:
                raise NotUnderstood(_text(node))

    def _advance(self, node: Node, *, newline: bool = False, apart: bool = False) -> None:
        gap = (BLANK_LINES if newline else BLANKS).fullmatch(self._source, self._position, node.start_byte)
        if node.start_byte < self._position or not gap or (apart and not gap[0]) or node.is_missing:
            raise NotUnderstood(self._source[self._position : node.end_byte].decode(errors="replace").strip())
        self._position = node.end_byte

    def _begin(self, node: Node) -> None:
        """A command or keyword starts only after an operator or on a new line."""
        if self._last == "word":
            if b"\n" not in self._source[self._position : node.start_byte].replace(b"\\\n", b""):
                raise NotUnderstood(_text(node))
            self._separate(";")

    def _separate(self, token: str) -> None:
        """Only `cd X &&` makes the folder certain. After anything else, any `cd` so far may or may not have held."""
        if token == "&&" and self._after_cd:
            self._here = self._after_cd
        elif token not in ("&&", "|", "|&"):
            self._here = self._anywhere
        self._after_cd, self._redirect_from = None, self._anywhere
        self._last = "word" if token in CLOSERS or token == ")" else token

    def _command(self, node: Node, parts: list[Node]) -> None:
        self._begin(node)
        folders, follows = self._here, self._last
        words: list[Word] = []
        assigned: list[str] = []
        for index, part in enumerate(parts):
            self._redirect_from = folders
            if part.type.endswith("_redirect"):
                self._redirect(part, first=index == 0)
                continue
            word = self._word(part, first=index == 0)
            if not words and (name := ASSIGNMENT.match(_text(part))):
                assigned.append(name[1])
            else:
                words.append(word)
        if node.type == "test_command":
            if assigned or (_text(parts[0]), _text(parts[-1])) not in (("[", "]"), ("[[", "]]")):
                raise NotUnderstood(_text(node))
            words = [Word("test"), *words[1:-1]]
        if words and (words[0].text in RESERVED or not words[0].known or words[0].pattern or " " in words[0].text):
            raise NotUnderstood(words[0].text)
        self._steps.append(Command(words, _text(node), tuple(assigned), folders))
        self._last, self._redirect_from = "word", folders
        if words and words[0].text == "cd":
            self._change_folder(words[1:], folders, certain=follows in (";", "&&", "("))

    def _change_folder(self, arguments: list[Word], folders: frozenset[str], *, certain: bool) -> None:
        if self._loops or len(arguments) != 1 or not (to := arguments[0]).known or to.pattern or to.text[:1] in "-":
            raise NotUnderstood("cd")
        # bash takes `..` to undo the last step, where the system takes it to mean the real parent.
        target = to.text if to.tilde or not to.text.startswith("~") else f"./{to.text}"
        joined = {target if to.tilde else os.path.join(folder, target) for folder in folders}
        reached = frozenset(joined | {os.path.normpath(each) for each in joined if ".." in each and each[0] != "~"})
        self._anywhere |= reached
        self._here, self._after_cd = self._anywhere, reached if certain else None
        if len(self._anywhere) > MAX_FOLDERS:
            raise NotUnderstood("cd")

    def _word(self, node: Node, *, first: bool = False, apart: bool = True) -> Word:
        self._advance(node, newline=first, apart=apart and not first)
        position, end = node.byte_range
        masked = ""
        for inner in _substitutions_in(node) if MAY_SUBSTITUTE.search(self._source, position, end) else ():
            masked += self._source[position : inner.start_byte].decode() + SUBSTITUTION
            self._substitution(inner)
            position = inner.end_byte
        self._position, self._last = end, "word"
        masked += self._source[position:end].decode()
        following = self._source[end : end + 1]
        # A number or {name} just before a redirection is a file descriptor, and a bracket makes a word something else.
        if not masked or following == b"(" or (following in (b"<", b">") and re.fullmatch(r"\d+|\{.*\}", masked)):
            raise NotUnderstood(_text(node))
        return Word("/dev/null") if node.type == "process_substitution" else read_word(masked)

    def _substitution(self, node: Node) -> None:
        opener, *inside, closer = node.children
        text = _text(node)
        # Backticks end at the first backtick and take their own escapes, whatever quotes or comments are inside.
        odd_backticks = opener.type == "`" and re.search(r"[`\\#\n]", text[1:-1])
        if (opener.type, closer.type) not in (("$(", ")"), ("<(", ")"), (">(", ")"), ("`", "`")) or odd_backticks:
            raise NotUnderstood(text)
        if text.startswith("$((") or _text(opener) != opener.type:
            raise NotUnderstood(text)
        outer = self._here, self._redirect_from
        self._position, self._last = opener.end_byte, ";"
        self._substitutions += 1
        for child in inside:
            self._statement(child)
        self._advance(closer, newline=True)
        self._substitutions -= 1
        (self._here, self._redirect_from), self._after_cd = outer, None

    def _redirect(self, node: Node, *, first: bool = False) -> None:
        parts = node.children
        first = first or self._last != "word"
        folders = self._redirect_from | (self._here if first else frozenset())
        if has_descriptor := parts[0].type == "file_descriptor":
            if _text(parts[0]) not in ("1", "2"):
                raise NotUnderstood(_text(node))
            self._advance(parts[0], newline=first, apart=not first)
            parts = parts[1:]
        self._advance(parts[0], newline=first and not has_descriptor)
        operator = parts[0].type
        reads = operator in ("<", "<<<") and not has_descriptor
        if len(parts) != 2 or not (reads or operator in (">", ">>", ">|", "&>", "&>>", ">&")):
            raise NotUnderstood(_text(node))
        target = self._word(parts[1], apart=False)
        if operator == ">&" and (not target.known or target.text not in ("1", "2")):
            raise NotUnderstood(_text(node))
        if operator not in (">&", "<<<"):
            self._steps.append(Redirect(target, not reads, folders))

    def _heredoc(self, node: Node) -> None:
        """The body is found here, not by the parser, and may hold nothing that bash would run."""
        operator, start, *rest = node.children
        if operator.type not in ("<<", "<<-") or not (named := re.fullmatch(r"""(['"]?)(\w+)\1""", _text(start))):
            raise NotUnderstood(_text(node))
        self._advance(operator)
        self._advance(start)
        for child in rest:
            if child.type not in ("heredoc_body", "heredoc_end"):
                self._statement(child)
        end, tabs = re.escape(named[2].encode()), rb"\t*" if operator.type == "<<-" else b""
        lines = re.compile(rb"[ \t]*\n((?:(?!\t*%b).*\n)*+)%b%b(?=\n|\Z)" % (end, tabs, end))
        found = lines.match(self._source, self._position)
        same_line = self._source[start.end_byte : self._position]
        if not found or found.end() != node.end_byte or b"\n" in same_line or self._last != "word":
            raise NotUnderstood(_text(node))
        expands = not named[1] and re.search(rb"[`\\]|\$[({\[]", found[1])
        # Inside $(...), the old bash of macOS looks for the closing bracket before it looks for here-documents.
        if expands or (
            self._substitutions
            and sys.platform == "darwin"
            and re.search(rb"`|\$\(|\)", re.sub(rb"(?<!\$)\([^()`$]*\)", b"", found[1]))
        ):
            raise NotUnderstood(_text(node))
        self._position = node.end_byte

    def _loop(self, node: Node) -> None:
        children = node.children
        if node.type == "for_statement":
            count = next(index for index, child in enumerate(children) if child.type in (";", "do_group"))
            self._begin(node)
            header = [self._word(child, first=index == 0) for index, child in enumerate(children[:count])]
            if [_text(child) for child in children[:3:2]] != ["for", "in"] or not header[1].text.isidentifier():
                raise NotUnderstood(_text(node))
            self._steps.append(Command([], f"for {header[1].text}", (header[1].text,)))
            children = children[count:]
        self._loops += 1
        for child in children:
            self._statement(child)
        self._loops -= 1


def _flattened(node: Node) -> Iterator[Node]:
    """A command's words. The parser makes expressions of those between `[` and `]`."""
    for child in node.children:
        if child.type in ("unary_expression", "binary_expression", "command_name"):
            yield from _flattened(child)
        else:
            yield child


def _substitutions_in(node: Node) -> Iterator[Node]:
    if node.type in SUBSTITUTIONS:
        yield node
    else:
        for child in node.children:
            yield from _substitutions_in(child)
