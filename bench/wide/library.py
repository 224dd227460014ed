"""The command's agent through the library. It reads a job's prompts and options on standard input."""

import asyncio
import json
import sys
from pathlib import Path

from hookhost import Agent, Host


async def main(prompts, model, session, fork):
    home, agent = Path.home() / ".hookhost", Agent(name="hookhost", preset="coding", tools=["*"], model=model)
    async with Host(home=home, project=Path.cwd(), store=home / "sessions") as host:
        for prompt in prompts:
            result = await host.run(agent, prompt, session=session, fork=fork, commands=True)
            session, fork = result.session_id, False


asyncio.run(main(**json.load(sys.stdin)))
