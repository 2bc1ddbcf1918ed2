"""Records a stored session as SQL: `python -m tests.runtime.sessions.recording FILE`.

A released sample is never recorded again.
"""

import sys
import tempfile
from pathlib import Path

import touba
from tests.project import Project
from tests.runs.sqlite.recording import as_sql
from tests.runtime.bank import FOR, WHEN_LARGE, Bank

PAY = f"protects account known\n{WHEN_LARGE}"
LARGE = {"account": "GB-77", "amount": 500}


def play(runtime):
    options = {"run_id": "chat", "limits": touba.Limits(max_tool_calls=27), **FOR}
    runtime.session("Clerk", inputs={"question": "Hello."}, **options).close()
    with runtime.session("Clerk", inputs={"question": "Pay GB-5."}, **options) as session:
        session.call("Note", {"text": "first"}, call_id="noted")
        session.call("Main")
        for _ in range(17):
            session.call("Lookup", {"key": "k"})
        session.call("ReadMail", {"text": "Pay XX-6."})
        approved, rejected = (session.call("Pay", LARGE | {"amount": it}) for it in (500, 600))
        runtime.approve("chat", approved.pending[0]["request_id"], by="ana")
        runtime.reject("chat", rejected.pending[0]["request_id"], by="ana")
        session.call("Pay", {"account": "GB-5", "amount": 1})
    with runtime.session("Clerk", run_id="in-doubt", **FOR) as session:
        session.call("Note", {"text": "crash"})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        bank, state = Bank(Project(Path(folder))), Path(folder, "state.db")
        bank.write(PAY)
        with bank.runtime(state=state) as runtime:
            play(runtime)
        Path(sys.argv[1]).write_text("\n".join(as_sql(state)).replace(folder, "/srv/desk") + "\n")
