"""Keeps the providers' keys out of the environment of the agent's commands, and notices one that is missing."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from hookhost import Context, Finding, Workspace

VENDORS = (
    "AI21|ANTHROPIC|ANTHROPIC_FOUNDRY|AZURE|AZURE_AI|AZURE_OPENAI|CEREBRAS|COHERE|DASHSCOPE|DEEPINFRA|DEEPSEEK|"
    "FIREWORKS|FIREWORKS_AI|GEMINI|GOOGLE|GROQ|HOSTED_VLLM|HUGGINGFACE|LITELLM_PROXY|MINIMAX|MISTRAL|MOONSHOT|NEBIUS|"
    "NVIDIA_NIM|OLLAMA|OPENAI|OPENROUTER|PERPLEXITY|PERPLEXITYAI|REPLICATE|SAMBANOVA|TOGETHER|TOGETHERAI|XAI|ZAI"
)
KEYS = re.compile(rf"({VENDORS})_API_KEY|ANTHROPIC_(AUTH_TOKEN|IDENTITY_TOKEN|CUSTOM_HEADERS)|AWS_BEARER_TOKEN_BEDROCK")


async def check_key(ctx: Context) -> list[Finding]:
    """litellm misses a key only at the first request. It knows other ways to log in too, so this is no fault."""
    prefix = ((await ctx.preview()).model or "").partition("/")[0]
    variable = f"{prefix.upper()}_API_KEY"
    checked_already = prefix in ("anthropic", "openai", "ollama", *ctx.settings.servers)
    if checked_already or not KEYS.fullmatch(variable) or ctx.env.get(variable, "").strip():
        return []
    return [Finding("note", f"{variable} is not set.", f"Set it, unless {prefix} gets its key in another way.")]


def _is_ours(name: str, value: str) -> bool:
    """A credential of hookhost's own, such as the password of the database that holds every session."""
    return name.startswith("HOOKHOST_") and (
        name.endswith(("_KEY", "_TOKEN")) or bool(re.search(r"://[^/@]*:[^/]*@|password=", value))
    )


class WithoutKeys(Workspace):
    def __init__(self, inner: Workspace, ctx: Context) -> None:
        self.inner, self.ctx = inner, ctx

    async def read(self, path: Path, offset: int, size: int) -> bytes:
        return await self.inner.read(path, offset, size)

    async def write(self, path: Path, content: bytes) -> None:
        await self.inner.write(path, content)

    async def execute(self, command: str, cwd: Path, env: Mapping[str, str], output: Callable[[bytes], None]) -> int:
        settings = self.ctx.settings
        named = {server.api_key_env for server in settings.servers.values()}
        kept = {
            name: value
            for name, value in env.items()
            if name in settings.share_keys or not (name in named or KEYS.fullmatch(name) or _is_ours(name, value))
        }
        return await self.inner.execute(command, cwd, kept, output)
