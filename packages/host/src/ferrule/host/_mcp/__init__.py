"""The MCP front, on the official SDK: `ferrule mcp`, and `/mcp` on `ferrule serve`."""

from ._over_http import McpOverHttp, mcp_over_http
from ._over_stdio import mcp_over_stdio

__all__ = ["McpOverHttp", "mcp_over_http", "mcp_over_stdio"]
