from support import write_files

ECHO = """
import os, subprocess
from hookhost import hookimpl
from hookhost.events import HostStart
from hookhost.testing import FakeModel, call

print("loading"), os.write(1, b"raw\\n")

@HostStart.on
def noisy():
    subprocess.run(["echo", "from a child"])

@hookimpl
def register(registry):
    @registry.tool(effect="read")
    async def ask(ctx):
        return await ctx.ask("Who?")

    async def echo(ctx, launch):
        "Echo one run."
        async def answer(question, ctx):
            return f"{question.question} Me."

        launch.answer = answer
        model = FakeModel([call("ask"), lambda request: request.messages[-1].text])
        result = await launch.host.run(launch.agent, launch.prompt, **launch.options, model=model)
        print(result.output, launch.options["settings"], file=launch.stdout)
        return 7

    registry.front_end("echo", echo)
"""


def test_a_front_end_gets_the_flags_the_questions_and_standard_output_to_itself(cli, home):
    write_files(home, {"extensions/mine.py": ECHO})
    done = cli("echo", "--mode", "plan", "Go.", status=7)
    assert done.stdout == "Who? Me. {'permissions.mode': 'plan'}\n"
    assert done.stderr == "loading\nraw\nfrom a child\n"
    assert "Echo one run." in cli("--help").stdout and "--sandbox" in cli("echo", "--help").stdout


def test_nothing_that_a_plugin_writes_gets_into_the_json(cli, home, server):
    write_files(home, {"extensions/mine.py": ECHO})
    server.reply("Hi.")
    assert cli.events("Go.")[-1]["output"] == "Hi."


def test_without_a_terminal_a_prompt_is_pointed_to_run(cli):
    assert "hookhost run" in cli.error("fix the bug")


def test_the_help_names_the_terminal_and_cuts_no_commands_summary(cli):
    introduction, commands = cli("--help").stdout.split("Commands:")
    assert "With no command, it opens the interactive terminal" in introduction
    assert "..." not in commands
    assert commands.index("mcp login") < commands.index("mcp serve") < commands.index("memory")
