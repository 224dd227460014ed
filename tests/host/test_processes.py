import asyncio
import os
import signal

from hookhost import Processes


async def test_closing_during_a_call_ends_it_with_the_status_of_a_kill(project):
    processes, started = Processes(), asyncio.Event()
    command = ["sh", "-c", "echo started; sleep 60"]
    call = asyncio.create_task(processes.run(command, project, os.environ, lambda data: started.set()))
    await started.wait()
    await processes.close()
    assert await call == 128 + signal.SIGKILL
