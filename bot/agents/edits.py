"""An approver's edits to a model's tool call."""

import inspect
import json
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ApprovalRequired, ModelRetry, RunContext, ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import to_jsonable_python

from sayso.bot.agents.tool_errors import NotSent
from sayso.gate.arguments import expand_arguments
from sayso.gate.editing.tools import describe_changes


async def edited(
    args: dict[str, Any], changes: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
) -> dict[str, Any]:
    """The arguments to call with. The changes go through the same checks as the model's own values."""
    if not changes:
        return args
    whole = json.dumps(expand_arguments(args, other=to_jsonable_python) | changes)
    try:
        valid = tool.args_validator.validate_json(whole, context=ctx.validation_context)
        args = args | {name: valid[name] for name in changes}
        if tool.args_validator_func and inspect.isawaitable(checking := tool.args_validator_func(ctx, **args)):
            await checking
    except (ValidationError, ModelRetry):
        raise NotSent("The tool refused the edited arguments.") from None
    except ApprovalRequired:  # it has that
        pass
    return args


def with_changes(result: Any, changes: dict[str, Any]) -> Any:
    """The result, with what the model must know so that it does not report, or repeat, its own values."""
    if not changes:
        return result
    note = describe_changes(changes)
    if isinstance(result, ToolFailed | ToolDenied):
        return type(result)(f"{note} {result.message}")
    if isinstance(result, ToolReturn):
        return replace(result, return_value=[note, result.return_value])
    return (
        f"{note}\n{result}" if isinstance(result, str) else [note, *(result if isinstance(result, list) else [result])]
    )
