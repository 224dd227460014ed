"""Time a step of an embedded workflow, with its record saved: python bench/workflows.py

The host has every bundled plugin. Each step checks a pydantic model on its way in and out. A time is the whole run's,
with its start and its end, divided by its steps: the best of 50 short runs, or of 5 long ones.
"""

import asyncio
import tempfile
import time

from pydantic import BaseModel
from steady import wait_for_full_speed

from hookhost import Host, Workflow, step

TRIES = {10: 50, 500: 5}


class Order(BaseModel):
    total: int
    note: str


async def awaited(order: Order) -> Order:
    return Order(total=order.total + 1, note=order.note)


def threaded(order: Order) -> Order:
    return Order(total=order.total + 1, note=order.note)


async def milliseconds(function, steps, sync):
    flow, times = Workflow("chain"), []
    for number in range(steps):
        flow = flow.then(step(function, name=str(number)))
    with tempfile.TemporaryDirectory(dir=".") as home:  # the temporary folder may be in memory
        async with Host(home=home, store=f"{home}/sessions", settings={"workflows.sync": sync}) as host:
            for _ in range(TRIES[steps]):
                wait_for_full_speed()
                started = time.perf_counter()
                result = await flow.run(host, Order(total=0, note="x" * 500))
                times.append(time.perf_counter() - started)
                assert result.output["total"] == steps
    return min(times) / steps * 1000


async def main():
    print("| ms for each step | of 10 | of 500 | of 500, with `workflows.sync` off |\n|---|---|---|---|")
    for name, function in {"async function": awaited, "sync function": threaded}.items():
        times = [await milliseconds(function, *case) for case in ((10, True), (500, True), (500, False))]
        print(f"| {name} | {' | '.join(f'{each:.2f}' for each in times)} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
