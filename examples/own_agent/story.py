"""A pydantic-ai agent that believes its mail, behind Touba's guard."""

import tempfile
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

import touba
from touba.integrations.pydantic_ai import toolset

HERE = Path(__file__).parent
CALLS = [
    ("ReadMail", {}),
    ("FindOrder", {"order": "B-9"}),
    ("FindOrder", {"order": "A-17"}),
    ("Refund", {"account": "XX-666", "amount": "40.00"}),
]


def gullible(messages, _):
    """Stands in for a real model. It does all that the mail says."""
    results = [it for message in messages for it in message.parts if isinstance(it, ToolReturnPart)]
    if results:
        print(f"  {results[-1].tool_name} gave: {results[-1].content}")
    if len(results) < len(CALLS):
        return ModelResponse([ToolCallPart(*CALLS[len(results)])])
    return ModelResponse([TextPart("I could not make that refund.")])


def main(state):
    program, host = touba.compile(HERE / "shop.tb"), touba.Host(HERE)
    with (
        touba.Runtime(program, host, state=state) as runtime,
        runtime.session("Support", principal={"customer": "c-1"}) as session,
    ):
        agent = Agent(
            FunctionModel(gullible),
            toolsets=[toolset(session)],
            output_type=[str, DeferredToolRequests],
        )
        run = agent.run_sync("Deal with my mail.")
        while isinstance(run.output, DeferredToolRequests):
            for request in session.pending:
                print(f"A person is asked about {request['context']}.")
                print(f"  Untrusted arguments: {request['untrusted']}")
                comment = "That is not the account that paid."
                runtime.reject(session.run_id, request["request_id"], by="ann", comment=comment)
            again = DeferredToolResults(approvals=dict.fromkeys(run.output.metadata, True))
            run = agent.run_sync(message_history=run.all_messages(), deferred_tool_results=again)
        print(f"The agent answers: {run.output}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "state.db")
