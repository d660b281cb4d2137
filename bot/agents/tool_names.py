"""Gives a model only tool names that its provider accepts. One bad name makes a provider refuse the whole request."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

_ACCEPTED = re.compile(r"[A-Za-z_][\w-]{0,63}", re.ASCII)


def name_for_model(tool: str) -> str:
    """The hash keeps `a.b` apart from `a/b`. A counter would too, but could change after a restart."""
    if _ACCEPTED.fullmatch(tool):
        return tool
    cleaned = re.sub(r"[^\w-]|^(?=[\d-])", "_", tool, flags=re.ASCII)
    return f"{cleaned[:55]}_{hashlib.sha256(tool.encode(errors='replace')).hexdigest()[:8]}"


@dataclass
class NamedForModel(WrapperToolset[Any]):
    """Renames tools for the model only. The wrapped toolset still sees the real names."""

    real_names: dict[str, str] = field(default_factory=dict)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = {}
        for real, tool in (await self.wrapped.get_tools(ctx)).items():
            name = name_for_model(real)
            if self.real_names.setdefault(name, real) != real:
                raise ValueError(f"The model would know {real!r} and {self.real_names[name]!r} by one name.")
            tools[name] = tool if name == real else _renamed(tool, name)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        real = self.real_names[name]
        return await self.wrapped.call_tool(real, tool_args, replace(ctx, tool_name=real), _renamed(tool, real))


def _renamed(tool: ToolsetTool[Any], name: str) -> ToolsetTool[Any]:
    return replace(tool, tool_def=replace(tool.tool_def, name=name))
