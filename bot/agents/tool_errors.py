"""Did a tool call fail, or may it have worked? If we wrongly report a failure, the model may run it twice."""

# JSON-RPC's "no such method" and "invalid parameters": the server turned the call down.
_REFUSALS = (-32601, -32602)
# These are matched by name, because their libraries may not be installed.
_MCP_ERRORS = {"mcp.MCPError"}
_BROKEN_CONNECTIONS = {"httpx.TransportError", "httpx2.TransportError"}
_BROKEN_CONNECTIONS |= {"anyio.BrokenResourceError", "anyio.ClosedResourceError", "anyio.EndOfStream"}


class NotSent(Exception):
    """The call never left Sayso. Its text is for the card and the model."""


def result_is_unknown(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(result_is_unknown, error.exceptions))
    return isinstance(error, TimeoutError | ConnectionError) or _is(error, _BROKEN_CONNECTIONS) or _lost_by_mcp(error)


def _lost_by_mcp(error: BaseException) -> bool:
    """The MCP library gives a gateway's 504 the same code as a server's own error, so most codes prove nothing."""
    if _is(error, _MCP_ERRORS):
        return getattr(error, "code", None) not in _REFUSALS
    cause = error.__cause__  # pydantic-ai wraps it in a `ModelRetry`
    return any(map(_lost_by_mcp, getattr(cause, "exceptions", [cause]) if cause else []))


def _is(error: BaseException, names: set[str]) -> bool:
    return any(f"{kind.__module__.partition('.')[0]}.{kind.__name__}" in names for kind in type(error).__mro__)
