"""A scripted model server on loopback, which speaks OpenAI's two protocols or Anthropic's."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Says(NamedTuple):
    """A reply. Each call is a name and its arguments, which go as they are if they are text."""

    text: str | None = None
    calls: tuple = ()
    ending: str | None = None


class Raw(NamedTuple):
    status: int
    body: object = None
    headers: tuple = ()


SILENCE, HANG_UP = object(), object()


def calls(*chosen, text=None, ending=None):
    return Says(text, chosen, ending)


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _openai(says):
    message = {"role": "assistant", "content": says.text}
    if says.calls:
        message["tool_calls"] = [
            {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": _text(it)}}
            for n, (name, it) in enumerate(says.calls)
        ]
    usual = "tool_calls" if says.calls else "stop"
    ending = {"truncated": "length", "refused": "content_filter"}.get(says.ending, usual)
    choice = {"index": 0, "message": message, "finish_reason": ending}
    return json.dumps({"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 7}})


def _responses(says):
    text = {"type": "message", "content": [{"type": "output_text", "text": says.text}]}
    output = [text] if says.text else []
    output += [
        {"type": "function_call", "call_id": f"c{n}", "name": name, "arguments": _text(it)}
        for n, (name, it) in enumerate(says.calls)
    ]
    body = {"status": "completed", "output": output}
    if reason := {"truncated": "max_output_tokens", "refused": "content_filter"}.get(says.ending):
        body |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return json.dumps(body | {"error": None, "usage": {"input_tokens": 11, "output_tokens": 7}})


def _anthropic(says):
    blocks = [json.dumps({"type": "text", "text": says.text})] if says.text else []
    blocks += [
        f'{{"type": "tool_use", "id": "c{n}", "name": {json.dumps(name)}, "input": {_text(it)}}}'
        for n, (name, it) in enumerate(says.calls)
    ]
    usual = "tool_use" if says.calls else "end_turn"
    ending = {"truncated": "max_tokens", "refused": "refusal"}.get(
        says.ending, says.ending or usual
    )
    usage = json.dumps({"input_tokens": 5, "cache_read_input_tokens": 6, "output_tokens": 7})
    return f'{{"content": [{", ".join(blocks)}], "stop_reason": "{ending}", "usage": {usage}}}'


_PROTOCOLS = {
    "openai": ("/v1/chat/completions", _openai),
    "responses": ("/v1/responses", _responses),
    "anthropic": ("/v1/messages", _anthropic),
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        reply = server.replies.pop(0) if server.replies else Raw(400)
        if reply is SILENCE:
            server.stopping.wait()
        if reply in (SILENCE, HANG_UP):
            return
        path, write = _PROTOCOLS[server.protocol]
        if self.path != path:
            reply = Raw(404)
        if not isinstance(reply, Raw):
            reply = Raw(200, write(Says(reply) if isinstance(reply, str) else reply))
        body = _text(reply.body).encode()
        self.send_response(reply.status)
        for name, value in (("content-type", "application/json"), *reply.headers):
            self.send_header(name, value)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    def __init__(self, protocol):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.protocol = protocol
        self.vendor = vendor = "anthropic" if protocol == "anthropic" else "openai"
        self.config = {"api": "responses"} if protocol == "responses" else {}
        self.url = f"http://127.0.0.1:{self.server_port}{'/v1' if vendor == 'openai' else ''}"
        self.replies, self.requests, self.headers = [], [], []
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def tools(self, index=0):
        """The schemas that one request offered, by name."""
        tools = [it.get("function", it) for it in self.requests[index].get("tools", [])]
        return {it["name"]: it.get("parameters") or it["input_schema"] for it in tools}

    def messages(self, index=-1):
        return self.requests[index].get("messages") or self.requests[index]["input"]

    def results(self):
        """What the last request said of each call so far: its id and the parsed result."""
        found = []
        for message in self.messages():
            if message.get("type") == "function_call_output":
                found.append((message["call_id"], message["output"]))
            elif message.get("role") == "tool":
                found.append((message["tool_call_id"], message["content"]))
            elif message.get("role") == "user" and isinstance(message["content"], list):
                blocks = [it for it in message["content"] if it["type"] == "tool_result"]
                found += [(it["tool_use_id"], it["content"]) for it in blocks]
        return [(id, json.loads(content)) for id, content in found]
