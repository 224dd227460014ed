"""The `[memory]` table. docs/memory.md describes each setting."""

import uuid
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ImportString, ValidationInfo, field_validator

from hookhost import Data


def _as_text(id: object) -> object:
    return str(id) if type(id) is int or isinstance(id, uuid.UUID) else id


Name = Annotated[str, Field(max_length=200, pattern=r"^[^\s\x00-\x1f][^\x00-\x1f]*$"), BeforeValidator(_as_text)]


class Settings(Data):
    enabled: bool | None = None
    resource: Name | None = None
    thread: Name | None = None
    store: Annotated[str, BeforeValidator(str)] | None = Field(None, repr=False)  # a URL may hold a password
    last_messages: int = Field(10, ge=0, le=1000)
    recall: int = Field(10, ge=0, le=100)
    embedder: str | Callable[[list[str]], Any] | None = None
    embedder_url: str | None = Field(None, repr=False)
    embedder_price: float | None = Field(None, ge=0, allow_inf_nan=False)
    working_template: str | None = None
    working_schema: ImportString[type[BaseModel]] | None = None
    working_scope: Literal["resource", "thread"] = "resource"
    observe: bool = False
    observe_at: int = Field(30_000, ge=100)
    reflect_at: int = Field(40_000, ge=100)
    observer: str | None = None

    @field_validator("working_schema")
    @classmethod
    def _one_kind_of_working_memory(cls, schema: object, info: ValidationInfo) -> object:
        if schema and info.data.get("working_template"):
            raise ValueError("give either working_template or working_schema, not both")
        return schema

    @property
    def has_working_memory(self) -> bool:
        return bool(self.working_template or self.working_schema)
