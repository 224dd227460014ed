import ast
import asyncio
import base64
import dataclasses
import io
import json
from typing import Annotated, Literal

import pytest
from PIL import Image as Pillow
from pydantic import BaseModel, Field

import hookhost
from hookhost import (
    Agent,
    AssistantMessage,
    ConfigError,
    Context,
    Host,
    Image,
    RunFailedError,
    Tool,
    ToolError,
    Usage,
    tool,
)
from hookhost.events import PreToolUse, RunEnd, TextDelta
from hookhost.testing import FakeModel, call
from support import picture, results_of, run_script


class Weather(BaseModel):
    city: str
    degrees: int


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def test_the_synchronous_call_gives_messages_steps_usage_and_cost():
    model = FakeModel([call("add", a=1, b=2), "Three."], price=lambda usage: usage.output_tokens * 0.1)
    result = hookhost.run(Agent(instructions="Be brief.", model=model, tools=[add]), "1 + 2?")
    assert (result.output, result.turns, result.cost) == ("Three.", 2, 1.0)
    assert result.usage == Usage(input_tokens=20, output_tokens=10)
    assert [(message.role, message.text) for message in result.messages] == [
        ("user", "1 + 2?"),
        ("assistant", ""),
        ("tool", "3"),
        ("assistant", "Three."),
    ]
    assert [[each.text for each in step.results] for step in result.steps] == [["3"], []]


def test_the_default_host_adds_no_prompt_no_tool_and_no_file(tmp_path, project):
    (project / "AGENTS.md").write_text("Never read.")
    before, model = set(tmp_path.rglob("*")), FakeModel(["Hi."])
    hookhost.run(Agent(instructions="Be brief.", model=model, effort="low"), "Hello")
    assert (model.calls[0].system, model.calls[0].tools, model.calls[0].effort) == ("Be brief.", (), "low")
    assert set(tmp_path.rglob("*")) == before


async def test_an_unknown_price_is_not_zero():
    result, _, _ = await run_script(FakeModel(["Hi."], price=None))
    assert result.cost is None


async def test_instructions_and_tools_get_the_callers_context(project):
    async def instructions(ctx):
        return f"Serve {ctx.context['user']}."

    def whoami(ctx) -> str:
        return ctx.context["user"]

    async def where(here: Context) -> str:
        return here.cwd.name

    result, model, _ = await run_script(
        [[call("whoami"), call("where")], "Done."],
        tools=[whoami, where],
        agent={"instructions": instructions},
        context={"user": "guest"},
        cwd=project.parent / "user",
    )
    assert model.calls[0].system == "Serve guest."
    assert [spec.input_schema["properties"] for spec in model.calls[0].tools] == [{}, {}]
    assert [each.text for each in results_of(result)] == ["guest", "user"]


async def test_a_functions_types_become_its_schema_and_its_arguments():
    def report(
        weather: Weather, schema: Annotated[str, Field(description="A name.")], _id: int = 4, title: str = ""
    ) -> Weather:
        """Report the weather."""
        return weather.model_copy(update={"degrees": weather.degrees + _id, "city": schema})

    result, model, _ = await run_script(
        [call("report", weather={"city": "A", "degrees": 1}, schema="B"), "Done."], tools=[report]
    )
    (spec,) = model.calls[0].tools
    assert spec.description == "Report the weather."
    assert list(spec.input_schema["properties"]) == ["weather", "schema", "_id", "title"]
    assert spec.input_schema["properties"]["schema"] == {"description": "A name.", "type": "string"}
    assert json.loads(results_of(result)[0].text) == {"city": "B", "degrees": 5}


async def test_a_tool_can_be_built_from_a_schema():
    async def run(input, ctx):
        return input["text"][::-1]

    flip = Tool(name="flip", description="", input_schema={"type": "object", "required": ["text"]}, run=run)
    result, _, _ = await run_script([call("flip", text="ab"), call("flip"), "Done."], tools=[flip])
    assert results_of(result)[0].text == "ba"
    assert "'text' is a required property" in results_of(result)[1].text


async def test_every_failing_call_gets_exactly_one_result():
    def crash():
        raise SystemExit(3)

    def refuse():
        raise ToolError("Not today.")

    def bad_picture():
        return Image(media_type="image/png", data=base64.b64encode(b"{}").decode())

    calls = [
        call("ad"),
        call("add", a="x"),
        call("add", a=1, b=1, c=1),
        call("crash"),
        call("refuse"),
        call("bad_picture"),
        call("careful"),
    ]
    careful = tool(lambda: "ran", name="careful", needs_approval=True)
    result, _, _ = await run_script([calls, "Done."], tools=[add, crash, refuse, bad_picture, careful])
    expected = [
        "Did you mean add?",
        "b: Field required",
        "c: Extra inputs",
        "SystemExit: 3",
        "Not today.",
        "not a PNG",
        "needs approval",
    ]
    for each, text in zip(results_of(result), expected, strict=True):
        assert each.is_error
        assert text in each.text


@pytest.mark.parametrize(
    "answer", ['{"city": "Oslo", "degrees": 3}', 'Here:\n```json\n{"city": "Oslo", "degrees": 3}\n```']
)
async def test_typed_output_is_validated_with_a_retry(answer):
    result, model, _ = await run_script(['{"city": "Oslo"}', answer], agent={"output_type": Weather})
    assert result.output == Weather(city="Oslo", degrees=3)
    assert '"degrees"' in model.calls[0].system
    assert "degrees: Field required" in model.calls[1].messages[-1].text


async def test_typed_output_takes_any_type_that_pydantic_does():
    point = dataclasses.make_dataclass("Point", [("x", int)])
    result, _, _ = await run_script(['[{"x": 1}]'], agent={"output_type": list[point]})
    assert result.output == [point(1)]


async def test_output_that_never_fits_fails_with_the_run_so_far():
    with pytest.raises(RunFailedError, match="in 3 tries") as caught:
        await run_script(["no"] * 9, agent={"output_type": Weather})
    assert (caught.value.result.turns, caught.value.result.output) == (3, None)


async def test_a_run_stops_at_a_named_tool_once_it_succeeds():
    def submit(weather: Weather):
        return weather

    script = [call("submit", weather={}), call("submit", weather={"city": "A", "degrees": 1})]
    result, _, _ = await run_script(script, tools=[submit], agent={"stop_at": ["submit"]})
    assert (result.output, result.turns) == (Weather(city="A", degrees=1), 2)


async def test_images_are_judged_by_content_and_shrunk(project):
    (project / "photo.png").write_bytes(picture((4000, 1000), "JPEG"))
    _, model, _ = await run_script(["Red."], images=[project / "photo.png", Image.from_bytes(picture())])
    photo, small, _ = model.calls[0].messages[0].content
    assert (photo.media_type, small.media_type) == ("image/jpeg", "image/png")
    assert Pillow.open(io.BytesIO(base64.b64decode(photo.data))).size == (2000, 500)


async def test_a_stream_gives_deltas_and_ends_with_run_end():
    async with Host() as host:
        events = [event async for event in host.stream(Agent(model=FakeModel(["One two."])), "Hello")]
    assert [event.text for event in events if isinstance(event, TextDelta)] == ["One", " two."]
    assert isinstance(events[-1], RunEnd)
    assert events[-1].output == "One two."


async def test_a_stream_raises_what_a_run_would():
    async with Host() as host:
        with pytest.raises(RunFailedError, match="no reply for request 1"):
            async for _ in host.stream(Agent(model=FakeModel([])), "Hello"):
                pass


async def test_a_session_goes_on_in_memory_and_hosts_share_nothing():
    agent = Agent(model=FakeModel(["One.", "Two."]))
    async with Host() as host, Host() as other:
        first = await host.run(agent, "A")
        second = await host.run(agent, "B", session=first.session_id)
        with pytest.raises(ConfigError, match="No session"):
            await other.run(agent, "C", session=first.session_id)
    assert [message.text for message in second.messages] == ["A", "One.", "B", "Two."]
    assert second.turns == 1


async def test_the_caller_can_own_the_messages_and_take_one_turn_at_a_time(tmp_path):
    agent = Agent(model=FakeModel([call("add", a=1, b=2), "Three."]), tools=[add])
    history = [{"role": "user", "content": "1 + 2?"}]
    async with Host(store=tmp_path / "store") as host:
        first = await host.step(agent, history)
        second = await host.step(agent, [json.loads(message.model_dump_json()) for message in first.messages])
    assert (first.done, len(first.messages), len(history)) == (False, 3, 1)
    assert (second.done, second.output, second.messages[:3]) == (True, "Three.", first.messages)
    assert not (tmp_path / "store").exists()


async def test_any_object_with_the_protocol_is_a_model():
    class Parrot:
        name = "parrot"

        async def respond(self, request, emit):
            return AssistantMessage(content=request.messages[-1].text)

    async with Host(plugins=[]) as host:
        results = await asyncio.gather(*(host.run(Agent(model=Parrot()), str(number)) for number in range(20)))
    assert [result.output for result in results] == [str(number) for number in range(20)]


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ({"effort": "hihg"}, {}, "Did you mean high?"),
        ({"tools": ["raed"]}, {}, "Did you mean read?"),
        ({"tools": [add, add]}, {}, "two tools named add"),
        ({"tools": [add], "stop_at": ["ad"]}, {}, "Did you mean add?"),
        ({"tools": [lambda: 1]}, {}, "cannot name a tool"),
        ({"tools": [print]}, {}, "passes inputs by name"),
        ({"output_type": asyncio.Lock}, {}, "no JSON form"),
        ({}, {"max_turn": 3}, "Did you mean max_turns?"),
        ({}, {"max_turns": 0}, "limits.max_turns: Input should be greater than 0"),
        ({}, {"model": object()}, "is not a model"),
        ({}, {"cwd": "missing"}, "does not exist"),
        ({}, {"images": ["missing.png"]}, "missing.png: No such file"),
        ({}, {"messages": [{"role": "robot"}]}, "messages: 0: Input tag 'robot'"),
        ({}, {"settings": {"host.require": ["team"]}}, "Give it to the Host"),
        ({"tools": [ast.walk]}, {}, "is a generator"),
        ({}, {"fork": True}, "also give the session"),
    ],
)
async def test_wrong_usage_gets_a_clear_error(agent, options, message):
    with pytest.raises(ConfigError) as caught:
        async with Host() as host:
            await host.run(Agent(model=FakeModel(["Hi."]), **agent), "Hello", **options)
    assert message in str(caught.value)


async def test_output_retries_are_counted_across_steps():
    agent, messages = Agent(model=FakeModel(["no"] * 3), output_type=int), [{"role": "user", "content": "Go."}]
    async with Host() as host:
        for _ in range(2):
            messages = (await host.step(agent, messages)).messages
        with pytest.raises(RunFailedError, match="in 3 tries"):
            await host.step(agent, messages)


async def test_text_that_a_final_tool_returns_is_a_value_and_not_json():
    agent = {"stop_at": ["vote"], "output_type": Literal["yes", "no"]}
    result, _, _ = await run_script([call("vote")], tools=[tool(lambda: "yes", name="vote")], agent=agent)
    assert result.output == "yes"


async def test_guards_see_nested_values_as_the_tool_will():
    def report(days: list[Weather]): ...

    seen = []
    script = [call("report", days=[{"city": "A", "degrees": "3"}]), "Done."]
    await run_script(script, PreToolUse.on(lambda event: seen.append(event.input)), tools=[report])
    assert seen == [{"days": [{"city": "A", "degrees": 3}]}]


async def test_the_handle_switches_the_model_from_the_next_request():
    def switch() -> None:
        run.switch_model(FakeModel(["From the second."], name="second"))

    async with Host() as host:
        run = host.start(Agent(model=FakeModel([call("switch")]), tools=[switch]), "Go.")
        assert (await run).output == "From the second."
