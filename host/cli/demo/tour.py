"""The steps of the demo."""

import asyncio
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ...loop.host import Host
from ...loop.options import RunOptions
from ...registry.settings import HostSettings, Settings, environment_layers, file_layer
from ...testing import FakeModel, call
from ...trust.project import open_project, read_user_folder
from ...trust.review import review
from ..options import coding_agent, flag_layers, user_folder
from ..report import RunReport
from ..run import run_to_end
from ..screen import say

CHECK = [sys.executable, "-B", "check_basket.py"]
PROMPT = f"`{shlex.join(CHECK)}` fails. Fix the bug."


def give_tour(model: str | None) -> int:
    home, flags = user_folder(), flag_layers(None, None, model)
    layers = [file_layer(read_user_folder(home), trusted=True), *environment_layers(os.environ), *flags]
    own_model = Settings(layers).table("host", HostSettings).model

    with tempfile.TemporaryDirectory(prefix="hookhost-demo-") as scratch:
        root, approvals = Path(scratch, "shop").resolve(), Path(scratch, "home")
        shutil.copytree(Path(__file__).with_name("sample-project"), root, ignore=shutil.ignore_patterns("__pycache__"))

        project = open_project(root, approvals)
        assert project.approvals
        say(f"1. The trust gate\n{review(project)}")
        say("The demo trusts its own sample, in a store of its own. In your projects, `hookhost trust` asks you.\n")
        project.approvals.grant(project.snapshot)

        if own_model:
            say(f"2. The run, with your model, {own_model}")
        else:
            say("2. The run. The model is scripted: its replies are fixed, and everything else is real.")
            say("   For a real one: hookhost demo --model PROVIDER/NAME")
        say(f"Prompt: {PROMPT}\n")
        report = RunReport()
        host = Host(
            home=home if own_model else None,
            project=open_project(root, approvals),
            settings=flags,
            listener=report.event,
        )
        options = RunOptions(
            cwd=root,
            mode="acceptEdits",
            allow=[f"bash({shlex.join(CHECK)})"],
            model=None if own_model else _scripted_model(),
        )
        if status := asyncio.run(run_to_end(host, coding_agent(), PROMPT, options, report)):
            return status

        check = subprocess.run(CHECK, cwd=root, capture_output=True, text=True, check=False)
        last_line = (check.stdout + check.stderr).strip().rpartition("\n")[2]
        say(f"\n3. The project's check, run again by the demo itself\n{last_line}")
        return 1 if check.returncode else 0


def _scripted_model() -> FakeModel:
    run_check = call("bash", command=shlex.join(CHECK))
    return FakeModel(
        [
            ["I am a scripted model. First I will see how the check fails.", run_check],
            [call("read", file_path="basket.py"), call("read", file_path="check_basket.py")],
            [
                "I will try the lazy way, and change the check. The project's extension should stop me.",
                call("edit", file_path="check_basket.py", old_string="== 1800", new_string="== 1990"),
            ],
            [
                "It did. The real bug: the discount is taken off as cents, not as a percentage.",
                call(
                    "edit",
                    file_path="basket.py",
                    old_string="subtotal - discount",
                    new_string="subtotal * (100 - discount) // 100",
                ),
            ],
            run_check,
            "Fixed: total() now takes the discount off as a percentage. (This answer is scripted.)",
        ],
        name="scripted",
    )
