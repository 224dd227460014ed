# The public names. Each is imported when it is first used.

from . import events
from .concurrency import is_own_failure
from .contracts.agent import Agent, tool_name
from .contracts.command_line import Argument, Option
from .contracts.commands import Command
from .contracts.compaction import CompactionStrategy, OldMessages, estimate_tokens, transcript
from .contracts.data import Data
from .contracts.entries import (
    AgentEntry,
    CallEntry,
    ContextEntry,
    CustomEntry,
    Entry,
    HeldCall,
    LabelEntry,
    MessageEntry,
    PromptEntry,
    RunEntry,
    Section,
    SessionHeader,
    SessionStore,
    SessionSummary,
    SessionWriter,
    StateEntry,
    StoredSession,
    Verdict,
)
from .contracts.findings import Finding
from .contracts.front_matter import FrontMatter, HookChecker, hook_problems, read_front_matter
from .contracts.globs import any_matches, touched_files
from .contracts.guardrails import Guardrail, GuardrailStage, Redaction, Reject, Replace, Trip, guardrail
from .contracts.home import expand_home
from .contracts.images import Image
from .contracts.instructions import InstructionFilter, tag_instructions
from .contracts.late import Late
from .contracts.manual import manual_folder
from .contracts.mcp import McpServer, McpSource
from .contracts.messages import (
    AssistantMessage,
    Message,
    Opaque,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    ToolResult,
    Usage,
    UserMessage,
)
from .contracts.model import Effort, Emit, Model, ModelRequest, Price, Provider
from .contracts.permissions import (
    ApprovedCall,
    Confinement,
    ExtraRules,
    FileScreen,
    OpenCall,
    PermissionMode,
    RuleChecker,
    RuleMatcher,
    RuleSource,
)
from .contracts.printable import printable
from .contracts.ranking import rank, stems
from .contracts.screen import EntryRenderer, KeyBinding, StatusItem, Submit, Theme, ToolRenderer, View
from .contracts.services import HookEvent, HookRunner, Keepsake, WorkflowRunner, Workspace, run_hooks
from .contracts.skills import SkillIndex
from .contracts.subjects import call_subject
from .contracts.teams import Delegator, Handoff, Until
from .contracts.toml import parse_toml
from .contracts.tools import Tool, ToolSpec, tool
from .contracts.workflows import Suspend, Waiting, Workflow, WorkflowResult, WorkflowStep, step
from .errors import (
    ConfigError,
    GuardrailTrippedError,
    HookhostError,
    LimitReachedError,
    ModelError,
    ModelErrorKind,
    RunBlockedError,
    RunFailedError,
    ToolError,
    choices,
    describe,
    did_you_mean,
    nearest,
    one_line,
    place,
)
from .events.base import hookimpl
from .fronts.launch import Launch
from .fronts.serving import Server
from .fronts.stream import RpcStream
from .loop.calls.judge import Judgement
from .loop.context import Context
from .loop.conversation import Conversation
from .loop.host import Host, run
from .loop.options import RunOptions
from .loop.rehearsal.preview import Preview
from .loop.rehearsal.replay import Difference, Replay
from .loop.result import Result, Spent, Step
from .loop.run import Run
from .loop.status import SessionStatus
from .processes import Processes
from .registry.api import Registry
from .registry.contributed import SettingsFile, Surroundings
from .registry.loading import API_VERSION
from .registry.settings import Joined, Placed, SettingError, Tightens
from .session.jsonl import JsonlStore
from .session.memory import MemoryStore
from .session.tree import SessionTree
from .trust.folder import Folder, decode_text, read_folder
from .trust.project import Project
from .trust.shelves import Shelf

__all__ = [
    "API_VERSION",
    "Agent",
    "AgentEntry",
    "ApprovedCall",
    "Argument",
    "AssistantMessage",
    "CallEntry",
    "Command",
    "CompactionStrategy",
    "ConfigError",
    "Confinement",
    "Context",
    "ContextEntry",
    "Conversation",
    "CustomEntry",
    "Data",
    "Delegator",
    "Difference",
    "Effort",
    "Emit",
    "Entry",
    "EntryRenderer",
    "ExtraRules",
    "FileScreen",
    "Finding",
    "Folder",
    "FrontMatter",
    "Guardrail",
    "GuardrailStage",
    "GuardrailTrippedError",
    "Handoff",
    "HeldCall",
    "HookChecker",
    "HookEvent",
    "HookRunner",
    "HookhostError",
    "Host",
    "Image",
    "InstructionFilter",
    "Joined",
    "JsonlStore",
    "Judgement",
    "Keepsake",
    "KeyBinding",
    "LabelEntry",
    "Late",
    "Launch",
    "LimitReachedError",
    "McpServer",
    "McpSource",
    "MemoryStore",
    "Message",
    "MessageEntry",
    "Model",
    "ModelError",
    "ModelErrorKind",
    "ModelRequest",
    "OldMessages",
    "Opaque",
    "OpenCall",
    "Option",
    "PermissionMode",
    "Placed",
    "Preview",
    "Price",
    "Processes",
    "Project",
    "PromptEntry",
    "Provider",
    "Redaction",
    "Registry",
    "Reject",
    "Replace",
    "Replay",
    "Result",
    "RpcStream",
    "RuleChecker",
    "RuleMatcher",
    "RuleSource",
    "Run",
    "RunBlockedError",
    "RunEntry",
    "RunFailedError",
    "RunOptions",
    "Section",
    "Server",
    "SessionHeader",
    "SessionStatus",
    "SessionStore",
    "SessionSummary",
    "SessionTree",
    "SessionWriter",
    "SettingError",
    "SettingsFile",
    "Shelf",
    "SkillIndex",
    "Spent",
    "StateEntry",
    "StatusItem",
    "Step",
    "StopReason",
    "StoredSession",
    "Submit",
    "Surroundings",
    "Suspend",
    "Text",
    "Theme",
    "Thinking",
    "Tightens",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolMessage",
    "ToolRenderer",
    "ToolResult",
    "ToolSpec",
    "Trip",
    "Until",
    "Usage",
    "UserMessage",
    "Verdict",
    "View",
    "Waiting",
    "Workflow",
    "WorkflowResult",
    "WorkflowRunner",
    "WorkflowStep",
    "Workspace",
    "any_matches",
    "call_subject",
    "choices",
    "decode_text",
    "describe",
    "did_you_mean",
    "estimate_tokens",
    "events",
    "expand_home",
    "guardrail",
    "hook_problems",
    "hookimpl",
    "is_own_failure",
    "manual_folder",
    "nearest",
    "one_line",
    "parse_toml",
    "place",
    "printable",
    "rank",
    "read_folder",
    "read_front_matter",
    "run",
    "run_hooks",
    "stems",
    "step",
    "tag_instructions",
    "tool",
    "tool_name",
    "touched_files",
    "transcript",
]
