"""What the hosted APIs refuse, from their documentation. Each check raises `Refused`."""

import base64
import hashlib
import io
import json
import re

from PIL import Image

ADAPTIVE_ONLY = re.compile(r"claude-\w+-(5|4-[78])")
SYSTEM_ROLE = re.compile(r"claude-(fable|mythos|opus-5|opus-4-8|sonnet-5-5|haiku-5-5)")
BUDGET_ONLY = re.compile(r"claude-\w+-4-5")

TOOLS_NEED_RESPONSES = re.compile(r"gpt-(5\.[6-9]|6)")


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


def parse(content):
    def no_constant(name):
        raise Refused(f"{name} is not JSON")

    body = json.loads(content, parse_constant=no_constant)
    require(not re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False)), "a lone surrogate")
    return body


def plain(value):
    """Without cache marks, which may move freely."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if key != "cache_control"}
    return [plain(item) for item in value] if isinstance(value, list) else value


def prefix_of(body):
    """A deferred tool is no part of it."""
    return plain([body.get("system"), [tool for tool in body.get("tools", ()) if not tool.get("defer_loading")]])


def extends(earlier, later):
    earlier, later = plain(earlier), plain(later)
    same_start = prefix_of(earlier) == prefix_of(later)
    return same_start and later["messages"][: len(earlier["messages"])] == earlier["messages"]


def signature(body, messages):
    """A signature covers the model, the system prompt, the tools and all earlier messages."""
    said = [block for each in messages for block in each["content"] if "thinking" not in block["type"]]
    covered = json.dumps([prefix_of(body), plain(said)], sort_keys=True)
    return f"{body.get('model')}|{hashlib.sha256(covered.encode()).hexdigest()}"


def check_messages(body, headers):
    require(not {"temperature", "top_p", "top_k"} & body.keys(), "sampling parameters are not supported")
    require(body["max_tokens"] > 0 or not body.get("stream"), "max_tokens of 0 cannot be streamed")
    require(json.dumps(body).count('"cache_control"') <= 4, "at most 4 cache marks")
    for block in body.get("system", ()):
        require(block["text"].strip(), "system text must not be empty")
    _check_thinking_config(body)
    tools = body.get("tools", ())
    _check_tools([(tool["name"], tool["input_schema"]) for tool in tools if "type" not in tool])
    require(not tools or not all(tool.get("defer_loading") for tool in tools), "one tool must be undeferred")
    require(not any("cache_control" in tool for tool in tools if tool.get("defer_loading")), "a marked deferred tool")
    _check_system_messages(body, headers)
    _check_hosted_calls(body["messages"])

    messages, awaited, seen_ids = body["messages"], [], set()
    require(messages and messages[0]["role"] == "user", "the first message must be the user's")
    for position, message in enumerate(messages):
        blocks = message["content"]
        require(blocks, "content must not be empty")
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(sorted(answered) == sorted(awaited), f"messages.{position}: tool_use and tool_result do not pair up")
        require(all(block["type"] == "tool_result" for block in blocks[: len(answered)]), "results must come first")
        awaited = [block["id"] for block in blocks if block["type"] == "tool_use"]
        require(seen_ids.isdisjoint(awaited) and len(set(awaited)) == len(awaited), "tool_use ids must be unique")
        seen_ids.update(awaited)
        for block in blocks:
            _check_block(block, body, messages[:position])
    require(not awaited, "a tool_use has no tool_result")
    paused = messages[-1]["content"][-1]["type"] == "server_tool_use"
    require(messages[-1]["role"] != "assistant" or paused, "this model does not support assistant message prefill")


def _check_system_messages(body, headers):
    roles = [message["role"] for message in body["messages"]]
    for position in (position for position, role in enumerate(roles) if role == "system"):
        require(SYSTEM_ROLE.search(body.get("model", "")), "this model takes no system role")
        require(roles[position - 1] == "user", "a system message must follow the user's turn")
        require(roles[position + 1 : position + 2] in ([], ["assistant"]), "a system message must end the user's turn")
        require("inline-tools-2026-09-15" in headers.get("anthropic-beta", ""), "tool_addition needs its beta")


def _check_hosted_calls(messages):
    pending = set()
    for message in messages:
        for block in message["content"]:
            if block["type"] == "server_tool_use":
                pending.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                require(block["tool_use_id"] in pending, "a hosted result has no call")
                pending.remove(block["tool_use_id"])
            elif pending and message["role"] != "assistant":
                require(block["type"] == "tool_result", "only results may follow a hosted call that has none yet")


def _check_thinking_config(body):
    thinking, model = body.get("thinking", {}), body.get("model", "")
    if thinking.get("type") == "enabled":
        require(not ADAPTIVE_ONLY.search(model), "this model takes only adaptive thinking")
        require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens is out of range")
    if BUDGET_ONLY.search(model):
        require(thinking.get("type") != "adaptive" and "output_config" not in body, "this model takes only a budget")


def _check_block(block, body, earlier):
    match block["type"]:
        case "text":
            require(block["text"].strip(), "text content blocks must contain non-whitespace text")
        case "image":
            _check_image(block["source"]["media_type"], block["source"]["data"])
        case "tool_use":
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id does not match the pattern")
            require(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", block["name"]), "tool_use.name does not match the pattern")
            require(isinstance(block["input"], dict), "tool_use.input must be an object")
        case "tool_result":
            for inner in block["content"]:
                _check_block(inner, body, earlier)
        case "tool_reference":
            require(block["tool_name"] in [tool["name"] for tool in body["tools"]], "a reference to no tool")
        case "thinking":
            require("cache_control" not in block, "thinking takes no cache mark")
            require(block["signature"].startswith(f"{body.get('model')}|"), "Invalid `signature` in `thinking` block")
            require(block["signature"] == signature(body, earlier), "thinking is bound to a different conversation")


def check_chat(body, headers):
    tools = [tool["function"] for tool in body.get("tools", ())]
    require(body.get("tools") != [], "tools must not be an empty list")
    _check_tools([(tool["name"], tool["parameters"]) for tool in tools])
    require(not (tools and TOOLS_NEED_RESPONSES.match(body["model"])), "to use function tools, use /v1/responses")
    awaited = []
    for message in body["messages"]:
        if message["role"] == "tool":
            require(message["tool_call_id"] in awaited, "a tool message must answer a call")
            require(isinstance(message["content"], str), "a tool message holds only text")
            awaited.remove(message["tool_call_id"])
            continue
        require(not awaited, "each call must be followed by its tool message")
        require(message.get("content") or message.get("tool_calls"), "a message must not be empty")
        for call in message.get("tool_calls", ()):
            require(0 < len(call["id"]) <= 40, "a call id is at most 40 characters")
            require(isinstance(json.loads(call["function"]["arguments"]), dict), "arguments must be a JSON object")
            awaited.append(call["id"])
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            if part["type"] == "image_url":
                _check_image(*part["image_url"]["url"].removeprefix("data:").split(";base64,"))
    require(not awaited, "each call must be followed by its tool message")


def check_responses(body, headers):
    _check_tools([(tool["name"], tool["parameters"]) for tool in body.get("tools", ()) if tool["type"] == "function"])
    items = body["input"]
    kinds = [item.get("type") or item["role"] for item in items]
    calls, outputs = (
        sorted(item["call_id"] for item in items if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    require(calls == outputs and all(0 < len(each) <= 64 for each in calls), "calls and outputs do not pair up")
    for before, item, after in zip(["user", *kinds], items, [*kinds[1:], "user"], strict=False):
        if item.get("type") == "reasoning":
            require(item["encrypted_content"] == body["model"], "invalid_encrypted_content")
            require(after != "user", "reasoning was provided without its required following item")
        require(item.get("type") != "web_search_call" or before == "reasoning", "a search without its reasoning")


def _check_tools(tools):
    require(len({name for name, _ in tools}) == len(tools), "tool names must be unique")
    for name, schema in tools:
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), "a tool's name does not match the pattern")
        require(schema["type"] == "object" and not {"oneOf", "anyOf", "allOf"} & schema.keys(), "schema root")
        require(all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in schema.get("properties", ())), "property key")


def _check_image(media_type, data):
    try:
        image = Image.open(io.BytesIO(base64.b64decode(data)))
    except OSError:
        raise Refused("Could not process image") from None
    require(image.get_format_mimetype() == media_type, "the image does not match its media type")
    require(max(image.size) <= 2000 and len(data) <= 5_000_000, "the image is too large")
