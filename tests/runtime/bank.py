"""A small bank, for the tests of labels, of agents that continue, and of sessions."""

import textwrap

from tests.project import LEDGER
from touba.sdk import ToubaHandlerError

TOOLS = """\
module desk

memory Ledger per customer

tool ReadMail
    description "Read a mail."
    takes text as Text
    gives Text
    untrusted

tool Lookup
    description "Look something up in our own records."
    takes key as Text, hint as Optional of Text
    gives Text

tool Note
    description "Keep a note."
    takes text as Text
    gives Text
    uses memory Ledger write
    requires memory_write

tool Pay
    description "Pay."
    takes account as Text, amount as Int
    gives Text
"""
CLERK = """
agent Clerk
    responsibility "Help."
    takes question as Text
    gives Text
    uses ReadMail
    uses Lookup
    uses Note
    uses Pay
    memory Ledger write
    callable_by strategy Main
"""
MAIN = """
strategy Main
    takes question as Text
    uses Clerk
    do
        Clerk
            with question as question
            into said
        give said
"""
FOR = {"principal": {"customer": "c-1"}}
ABSENT = {"present": False}
WHEN_LARGE = "human.approve\n    when amount > 100"


class Bank:
    """A text that starts with `error` is reported as one. One that starts with `crash` raises."""

    def __init__(self, project):
        self.project, self.calls = project, []

    def write(self, pay="", clerk="", more=""):
        clauses = (textwrap.indent(it, "    ") + "\n" for it in (pay, clerk))
        self.project.source(TOOLS + next(clauses), more, CLERK + next(clauses), MAIN)
        self.bindings = {it: self.project.bind(it) for it in ("ReadMail", "Lookup", "Pay")}
        self.bindings["Note"] = self.project.bind("Note", "write", memory=LEDGER)

    def runtime(self, model=None, **options):
        tools = {name: self._tool(name) for name in self.bindings}
        models = {"Clerk": model} if model else None
        return self.project.runtime(tools=tools, models=models, **options)

    def run(self, model, question="Help.", **options):
        with self.runtime(model) as runtime:
            return runtime.run(inputs={"question": question}, **FOR, **options)

    def made(self, tool):
        return [text for name, text in self.calls if name == tool]

    def _tool(self, name):
        async def serve(**arguments):
            text = next(iter(arguments.values()))
            self.calls.append((name, text))
            if text.startswith("error"):
                raise ToubaHandlerError("Nope", f"heard {text}")
            if text.startswith("crash"):
                raise KeyError(text)
            return f"record of GB-77 for {text}" if name == "Lookup" else text

        return serve
