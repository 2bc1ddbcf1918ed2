"""An MCP server that starts quickly, and whose one tool misbehaves on request."""

import json
import os
import sys
import threading
import time
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}


def send(**message):
    if "result" in message and era == "new":
        message["result"] |= modern
    os.write(1, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def call(id, params):
    key = params["arguments"]["key"]
    content = [{"type": "text", "text": f"{os.getpid()} {params.get('_meta')}"}]
    os.write(1, b"a stray line\n")
    send(method="notifications/message", params={"level": key})
    if key == "crash":
        os._exit(3)
    if key == "refuse":
        return send(id=id, error={"code": -32602, "message": "key is too short"})
    if key == "break":
        return send(id=id, error={"code": -32603, "message": "canary"})
    if key == "latin":
        return os.write(1, b'{"result": {"content": "caf\xe9"}, "jsonrpc": "2.0", "id": %d}\n' % id)
    if key == "cut":
        return os.write(1, b'{"jsonrpc": "2.0", "id": %d, "result": {"con\n' % id)
    if key == "env":
        content = [{"type": "text", "text": json.dumps(dict(os.environ))}]
    if key == "embed":
        content.append({"type": "resource", "resource": {"uri": "file:///a", "text": "in\r\nside"}})
    if key.startswith("fail"):
        return send(id=id, result={"content": [{"type": "text", "text": key}], "isError": True})
    if key == "image":
        content = [{"type": "image", "data": "", "mimeType": "image/png"}]
    if key.startswith("wait"):
        Path(key).write_text(str(os.getpid()))
        while not Path(f"{key}.go").exists():
            time.sleep(0.01)
    return send(id=id, result={"content": 1 if key == "malformed" else content})


era = sys.argv[-1]
modern = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
for line in sys.stdin:
    match json.loads(line):
        case {"method": "server/discover"} if era == "old":
            sys.exit(1)
        case {"id": id, "method": "initialize"} if era == "new":
            send(id=id, error={"code": -32601, "message": "unknown method"})
        case {"id": id, "method": "server/discover"} if era == "new":
            send(id=id, result={"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
        case {"id": id, "method": "initialize", "params": {"protocolVersion": version}}:
            info = {"name": "bare", "version": "1"}
            result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
            send(id=id, result=result)
        case {"id": id, "method": "tools/list", "params": {"cursor": "more"}}:
            send(id=id, result={"tools": [{"name": "recall", "inputSchema": SCHEMA}]})
        case {"id": id, "method": "tools/list"}:
            send(id=id, result={"tools": [], "nextCursor": "more"})
        case {"id": id, "method": "tools/call", "params": params}:
            threading.Thread(target=call, args=(id, params), daemon=True).start()
        case {"id": id}:
            send(id=id, error={"code": -32601, "message": "unknown method"})
