import subprocess
import sys

PROFILED = """
import asyncio, signal, time
from hookhost import Host

async def main():
    async with Host(plugins=["limits"]):
        print(signal.getitimer(signal.ITIMER_REAL)[1])

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])  # until the signal is taken, the timer has no time left
signal.setitimer(signal.ITIMER_REAL, 0.001, 5)
time.sleep(0.01)
asyncio.run(main())
"""


def test_loading_leaves_a_programs_repeating_timer_alone_even_as_it_fires():
    ran = subprocess.run([sys.executable, "-c", PROFILED], capture_output=True, text=True, check=True)
    assert float(ran.stdout) == 5
