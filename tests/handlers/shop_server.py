"""A small MCP server on the official SDK."""

import os
import sys
from typing import Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("Corner Shop")
orders = []


class Order(BaseModel):
    itemName: str
    speed: Literal["next-day", "SLOW"]
    giftNote: str | None = None
    extras: list["Order"] = []


@server.tool()
def place_order(newOrder: Order, copies: int = 1) -> int:
    """Order something."""
    orders.extend([newOrder] * copies)
    return len(orders)


@server.tool(name="list-orders", annotations=ToolAnnotations(read_only_hint=True))
def list_orders() -> list[Order]:
    return orders


@server.tool(structured_output=False)
def setting(name: str) -> str:
    return os.environ[name]


@server.tool()
def tag(labels: dict[str, Any]) -> dict[str, Any]:
    return labels


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
