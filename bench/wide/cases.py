"""Each case fills a place for a size, and returns the job to time."""

import functools
import json
from typing import NamedTuple

from inputs import Sample, code, minified, modules, prose, repository
from interfaces import INTERFACES, Job
from sample_plugin import SMALL, TOOL

from support import write_files
from support.streams import Call, Think

DONE = ["Done."]
EVERY = tuple(INTERFACES)
# Where the size never reaches the wire, the second codec would only repeat the first.
ONE_CODEC = ("run", "--json", "terminal", "rpc", "library")
# Nor would --json differ, where the size makes no more events.
FRONT_ENDS = ("run", "terminal", "rpc", "library")
SMALL_WINDOW = 40_000  # so that a session of either size is compacted as it goes
MB = 1_000_000
CASES = []


class Case(NamedTuple):
    name: str
    usual: int
    interfaces: tuple
    prepare: object


def case(name, usual, interfaces=EVERY):
    def add(prepare):
        CASES.append(Case(name, usual, interfaces, prepare))
        return prepare

    return add


def one_call(tool, **input):
    return [[Call(tool, input)], DONE]


def reads(place, count):
    return [Call("read", {"file_path": name}) for name in modules(place.project, count)]


def ten_turns(place):
    return [*([call] for call in reads(place, 10)), DONE]


@case("turns, with compaction", 70)
def turns(place, size):
    replies = [["I will read the next file.", call] for call in reads(place, size)]
    return Job([*replies, DONE], window=SMALL_WINDOW, proof="search_history")


@case("prompts in a session, with compaction", 40, ("terminal", "rpc", "library"))
def prompts(place, size):
    replies = [reply for call in reads(place, size) for reply in ([call], ["That file is in order."])]
    return Job(replies, [f"Look at module {number}." for number in range(size)], window=SMALL_WINDOW // 2)


@case("characters of an answer", 20_000)
def answer(place, size):
    return Job([[prose(size)]])


@case("characters of an answer with no space", 20_000, ("run", "terminal"))
def unbroken_answer(place, size):
    return Job([[minified(size)]])


@case("characters of thinking", 20_000)
def thinking(place, size):
    return Job([[Think(prose(size), signed=False), "Done."]])


@case("characters of a streamed write", 30_000)
def write(place, size):
    return Job(one_call("write", file_path="new.py", content=code(size)))


@case("characters of a write over another file", 30_000, ("run", "terminal"))
def overwrite(place, size):
    write_files(place.project, {"old.py": code(size, start=MB)})
    return Job(one_call("write", file_path="old.py", content=code(size)))


@case("commands in one call, under a rule", 40, ("run", "terminal"))
def long_command(place, size):
    script = "".join(f"echo 'step {number:05}' >/dev/null\n" for number in range(size))
    rules = {"permissions.mode": "default", "permissions.allow": ["Bash(echo *)"]}
    return Job(one_call("bash", command=script), settings=rules)


@case("characters of a prompt", 200_000)
def prompt(place, size):
    return Job(prompts=[f"Review this.\n{code(size)}"])


@case("bytes of a file, read at its end", 4 * MB, ("run",))
def read(place, size):
    write_files(place.project, {"large.py": (text := code(size))})
    return Job(one_call("read", file_path="large.py", offset=text.count("\n") - 1000))


@case("bytes of a file, edited once", 4 * MB, ("run", "terminal"))
def edit(place, size):
    write_files(place.project, {"large.py": f"{code(size // 2)}\nLIMIT_OF_OLD = 1\n{code(size // 2)}"})
    return Job(one_call("edit", file_path="large.py", old_string="LIMIT_OF_OLD = 1", new_string="LIMIT = 2"))


@case("bytes of a file, with a name replaced throughout", 200_000, ("run", "--json", "terminal"))
def rename(place, size):
    write_files(place.project, {"large.py": code(size)})
    return Job(one_call("edit", file_path="large.py", old_string="self", new_string="this", replace_all=True))


@case("bytes of a command's output", 4 * MB, ONE_CODEC)
def output(place, size, text=code):
    write_files(place.project, {"output.txt": text(size)})
    return Job(one_call("bash", command="cat output.txt"))


case("bytes of a command's output, in one line", 2 * MB, ("run", "--json", "terminal"))(
    functools.partial(output, text=minified)
)


@case("calls in one reply", 50)
def calls(place, size):
    return Job([reads(place, size), DONE])


@case("subagents in one reply", 15, ONE_CODEC)
def subagents(place, size):
    started = [Call("agent", {"prompt": f"Look at part {number}."}) for number in range(size)]
    return Job([started, *[DONE] * (size + 1)], settings={"tools": ["agent"]})


@case("levels of folders, with the run and its files 20 apart", 40, FRONT_ENDS)
def deep_folders(place, size):
    files = {f"{'d/' * size}{number}.py": code(2000, number) for number in range(10)}
    write_files(place.project, files | {".git/HEAD": "ref: refs/heads/main\n", "AGENTS.md": prose(2000)})
    replies = [[Call("read", {"file_path": str(place.project / name)})] for name in files]
    return Job([*replies, DONE], cwd=place.project / ("d/" * (size - 20)), settings={"permissions.mode": "default"})


def warmed(place, job):
    """A start after the first, which has kept its copies and its bytecode."""
    place.cpu_seconds("run", Job(settings=job.settings))
    return job


@case("plugins, over ten turns", 20, FRONT_ENDS)
def plugins(place, size):
    write_files(place.home, {f"extensions/small{number}.py": SMALL.format(number=number) for number in range(size)})
    return warmed(place, Job(ten_turns(place)))


@case("tools, over ten turns", 50)
def tools(place, size):
    many = "".join(TOOL.format(tool=f"tool{number}", number=number) for number in range(size))
    write_files(place.home, {"extensions/many.py": SMALL.format(number=0) + many})
    return Job(ten_turns(place), proof=f"tool{size - 1}")


@case("rules, over ten turns", 500, FRONT_ENDS)
def rules(place, size):
    allow = [f"Bash(make target{number} *)" for number in range(size // 2)]
    deny = [
        ("Read(**/secret{}/*.key)", "Read(./private{}/**)")[number % 2].format(number) for number in range(size // 2)
    ]
    settings = {"permissions.mode": "default", "permissions.allow": allow, "permissions.deny": deny}
    return Job(ten_turns(place), settings=settings)


def described(name, number):
    return f"---\nname: {name}\ndescription: {json.dumps(prose(200, number * 200))}\n---\n{code(3000, number * 3000)}"


@case("skills, over ten turns", 100, FRONT_ENDS)
def skills(place, size):
    write_files(place.home, {f"skills/s{number}/SKILL.md": described(f"s{number}", number) for number in range(size)})
    return warmed(place, Job(ten_turns(place)))


@case("agents, over ten turns", 30, FRONT_ENDS)
def agents(place, size):
    write_files(place.home, {f"agents/a{number}.md": described(f"a{number}", number) for number in range(size)})
    return Job(ten_turns(place), settings={"tools": ["agent"]}, proof=f"a{size - 1}")


@functools.cache
def sample(place):
    (name,) = modules(place.project, 1)
    place.cpu_seconds("run", Job([[Call("read", {"file_path": name}, id="toolu_sample")], [prose(400)]]))
    (path,) = place.home.glob("sessions/*/*.jsonl")
    made = Sample(path)
    path.unlink()
    return made


def on_tree(name, interfaces, job_for):
    def prepare(place, size):
        return job_for(sample(place).write(size, retried=True))

    case(f"branchings of a session: {name}", 100, interfaces)(prepare)


on_tree("resume", ("run, chat", *FRONT_ENDS), lambda id: Job(session=id))
on_tree("fork", FRONT_ENDS, lambda id: Job(session=id, fork=True))
on_tree("/tree", ("terminal", "rpc"), lambda id: Job([], ["/tree"], session=id))
on_tree("sessions tree", ("run",), lambda id: Job([], command=["sessions", "tree", id]))
on_tree("sessions show", ("run",), lambda id: Job([], command=["sessions", "show", id]))
on_tree("sessions export", ("run",), lambda id: Job([], command=["sessions", "export", id]))
on_tree("replay", ("run",), lambda id: Job([], command=["replay", id]))


def on_store(name, interfaces, job):
    def prepare(place, size):
        for number in range(size):
            sample(place).write(1, age=number)
        return job

    case(f"stored sessions: {name}", 300, interfaces)(prepare)


PICKING = [("/resume\r", "type to search"), ("\r", "This is session")]
on_store("list", ("run", "rpc"), Job([], [], command=["sessions"], request="session/list"))
on_store("--continue", ("run", "terminal"), Job(latest=True))
on_store("/resume", ("terminal",), Job(keys=PICKING))
on_store("prune", ("run",), Job([], command=["sessions", "prune", "--keep", "10", "--yes"]))


def in_repository(name, interfaces, replies, settings=(), **rest):
    def prepare(place, size):
        return Job(replies, settings=dict(settings), cwd=repository(place.scratch, size), **rest)

    case(f"files in a repository: {name}", 10_000, interfaces)(prepare)


TYPING = [("@", "packages/"), *((key, "") for key in "part_0/abc"), ("_0/abc", "abc.py"), ("\x15", "")]
in_repository("start", FRONT_ENDS, [DONE])
in_repository("@file", ("terminal",), [DONE], keys=TYPING)
in_repository("two checkpoints", ("terminal",), [[Call("bash", {"command": f"echo {n}"})] for n in (1, 2)] + [DONE])
in_repository("sandbox", ("run",), one_call("bash", command="true"), {"sandbox.enabled": True})
in_repository("grep", ("run",), one_call("grep", pattern="import"), {"tools": ["grep"]}, proof="packages/")
