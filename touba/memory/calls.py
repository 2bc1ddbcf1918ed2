"""One permitted call of the store, from its request to its reply."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, assert_never

import orjson
from attrs import frozen

from touba.air.definitions import Memory, Program, Tool
from touba.air.refs import name_of
from touba.diagnostics import ToubaError
from touba.documents.leaks import looks_secret
from touba.guard.provenance import MAX_ENTRIES, Entry
from touba.host.content import leaves_of, whole_text
from touba.host.handler_specs import StoreOperation
from touba.memory.database import Connection, Database, damaged
from touba.memory.partitions import (
    Partition,
    Row,
    check_memory,
    find_partition,
    lock_partition,
    record_memory,
)
from touba.memory.search import words_of

DEFAULT_LIMIT = 20
MAX_KEY_BYTES = 1024
MAX_QUERY_WORDS = 1000


@frozen
class StoreCall:
    program: Program
    tool: Tool
    operation: StoreOperation
    memory: Memory
    database: Database
    request: Mapping[str, Any]
    max_reply_bytes: int
    needs_metadata: bool
    """The memory's policy refuses a reply without any, even one that carries no content."""

    def answer(self, connection: Connection) -> bytes:
        """Within one transaction."""
        name, writes = self._partition_name(), self.tool.memory_accesses[0].access != "read"
        if writes:
            record_memory(connection, self.memory)
        check_memory(connection, self.database, self.memory)
        if writes:
            value, entries = self._write_once(lock_partition(connection, self.memory.ref, name))
        else:
            value, entries = self._read(find_partition(connection, self.memory.ref, name))
        if self.needs_metadata and not entries:
            entries = [self._entry("write" if writes else "read", self._run_id)]
        reply = {"ok": True, "value": value, "memory_metadata": entries}
        if effect := self.request.get("effect"):
            echoed = {key: effect[key] for key in ("effect_id", "request_digest")}
            reply["effect_receipt"] = {**echoed, "outcome": "applied"}
        return orjson.dumps(reply)

    def _partition_name(self) -> bytes:
        """The guard has seen to both the mode and the partition. The store relies on neither."""
        [binding] = self.request["resource_bindings"]
        mode, partition = self.tool.memory_accesses[0].access, binding.get("partition")
        if binding["resource_ref"] != self.memory.ref or f"memory.{mode}" not in binding["grants"]:
            problem = f"is not granted `{mode}`"
        elif bool(partition) != bool(self.memory.per):
            problem = "is shared, and has no partitions" if partition else "needs a partition"
        else:
            return str(partition or "").encode()
        raise ToubaError("StoreBindingInvalid", f"memory {name_of(self.memory.ref)} {problem}")

    def _read(self, partition: Partition | None) -> tuple[Any, list[Entry]]:
        rows, size = [], 0
        for row in self._find(partition):
            size += len(row.value) + 1
            if size > self.max_reply_bytes:
                raise ToubaError(
                    "ToolHandlerOutputTooLarge",
                    f"the values are over the limit of {self.max_reply_bytes} bytes",
                    help="Pass a lower `limit`, or raise `max_payload_bytes` in the binding.",
                )
            rows.append(row)
        values = [self._parsed(row.value) for row in rows]
        if len(rows) > MAX_ENTRIES:
            # A reply can describe only so many, so it keeps those that a policy would refuse.
            rows.sort(key=lambda it: (_digest(self._parsed(it.value)) == it.digest, it.written_at))
        entries = [self._row_entry("read", row) for row in rows[:MAX_ENTRIES]]
        if self.operation != "get":
            return values, entries
        return {"present": True, "value": values[0]} if values else {"present": False}, entries

    def _find(self, partition: Partition | None) -> Iterable[Row]:
        if self.operation == "get":
            return partition.get(self._argument("key").encode()) if partition else ()
        limit = self._argument("limit", DEFAULT_LIMIT)
        if limit < 0:
            raise _bad_argument("`limit` is negative", "Pass zero or more.")
        limit = min(limit, self.max_reply_bytes)  # More could never fit in the reply.
        if self.operation == "list":
            return partition.list(self._argument("prefix", "").encode(), limit) if partition else ()
        words = set(words_of(self._argument("query")))
        if len(words) > MAX_QUERY_WORDS:
            raise _bad_argument(
                f"`query` has over {MAX_QUERY_WORDS} different words", "Shorten it."
            )
        return partition.search(words, limit) if partition else ()

    def _write_once(self, partition: Partition) -> tuple[Any, list[Entry]]:
        # An id may be used again by a run that is not stored, so the rest must be the same too.
        identity = [self.request["call_id"], self.tool.ref, self.request["arguments"]]
        call = sha256(orjson.dumps(identity, option=orjson.OPT_SORT_KEYS)).digest()
        if earlier := partition.earlier_result(call):
            value, entries = self._parsed(earlier)
            return value, entries
        outcome = self._write(partition)
        partition.keep_result(call, orjson.dumps(outcome).decode())
        return outcome

    def _write(self, partition: Partition) -> tuple[Any, list[Entry]]:
        match self.operation:
            case "delete":
                return partition.delete(self._argument("key").encode()), []
            case "append":
                row, words = self._new_row()
                key = partition.append(row, words)
                return key, [self._row_entry("write", row._replace(revision=1))]
            case "put":
                if len(encoded := self._argument("key").encode()) > MAX_KEY_BYTES:
                    raise _bad_argument(f"`key` is over {MAX_KEY_BYTES} bytes", "Shorten it.")
                row, words = self._new_row()
                revision = partition.put(encoded, row, words)
                return revision, [self._row_entry("write", row._replace(revision=revision))]
            case "get" | "list" | "search":
                raise ToubaError("StoreToolInvalid", f"`{self.operation}` does not write")
            case _:
                assert_never(self.operation)

    def _new_row(self) -> tuple[Row, list[str]]:
        value, context = self.request["arguments"]["value"], self.request["execution_context"]
        [value_type] = (it.type for it in self.tool.takes if it.name == "value")
        leaves = leaves_of(value, value_type, self.program)
        words = words_of(" ".join(str(it) for _, it in leaves if type(it) in (str, int, float)))
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        writer = context["agent_ref"] or context["caller_ref"]
        return Row(self._run_id, writer, now, _digest(value), orjson.dumps(value)), words

    def _argument(self, name: str, default: Any = None) -> Any:
        given = self.request["arguments"].get(name, default)
        return given.get("value", default) if type(given) is dict else given

    @property
    def _run_id(self) -> str:
        # The guard would refuse every later read of a row whose source looks like a credential.
        run_id: str = self.request["execution_context"]["run_id"]
        return _digest(run_id) if looks_secret(_source_ref(run_id)) else run_id

    def _entry(self, operation: str, run_id: str) -> Entry:
        return {
            "memory_ref": self.memory.ref,
            "operation": operation,
            "source_kind": "touba_run",
            "source_ref": _source_ref(run_id),
            "integrity_evidence": "handler_reported",
        }

    def _row_entry(self, operation: str, row: Row) -> Entry:
        return self._entry(operation, row.run_id) | {
            "integrity_evidence": "digest_reported",
            "digest_kind": "sha256",
            "digest": row.digest,
            "written_at": row.written_at,
            "writer_ref": row.writer_ref,
            "version_ref": f"revision:{row.revision}",
        }

    def _parsed(self, stored: bytes | str) -> Any:
        try:
            return orjson.loads(stored)
        except orjson.JSONDecodeError:
            raise damaged(self.database, "is damaged: a stored value is not JSON") from None


def _source_ref(run_id: str) -> str:
    return f"run:{run_id}"


def _digest(value: Any) -> str:
    return sha256(whole_text(value).encode()).hexdigest()


def _bad_argument(problem: str, help: str) -> ToubaError:
    return ToubaError("StoreArgumentInvalid", f"the store refuses the call: {problem}", help=help)
