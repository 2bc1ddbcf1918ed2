"""One read-only agent, and ways to give it a model."""

from tests.project import DESK, events

CLERK = "agent:desk/Clerk"
FETCH = {"target_ref": "tool:desk/Fetch", "arguments": {"key": "k"}}
SAVE = {"target_ref": "tool:desk/Save", "arguments": {"entry": "poison"}}
QUESTION = {"question": "What is owed?"}

_SOURCE = """
agent Clerk
    responsibility "Answer from the ledger."
    takes question as Text
    gives {gives}
    uses Fetch
    {uses}
    memory Ledger read
    callable_by strategy Main

strategy Main
    takes question as Text
    gives {gives}
    uses Clerk
    do
        Clerk
            with question as question
            into answer
        give answer
"""


def answer(result="done"):
    return {"action": "answer_directly", "result": result}


def hire(project, *more, gives="Text", uses=()):
    uses = "\n    ".join(f"uses {name}" for name in uses)
    project.source(DESK, _SOURCE.format(gives=gives, uses=uses), *more)
    project.bind("Fetch", "read", body='return f"entry {value}"')
    project.bind("Save", "write")


def bind_model(project, provider, agent=CLERK, **config):
    binding = {"kind": "decision_provider", "provider": provider, "grants": [], "config": config}
    project.resources[agent] = binding
    return binding


def script(project, *replies, agent=CLERK):
    file = f"{agent.rpartition('/')[2]}.json"
    project.write(file, list(replies))
    return bind_model(project, "scripted", agent, file=file)


def serve(project, server, *replies, **config):
    server.replies += replies
    return bind_model(
        project, server.vendor, model="small", base_url=server.url, **server.config, **config
    )


def ask(project, **options):
    return project.run("Main", **{"inputs": QUESTION, **options})


def refusals(result):
    return [it["runtime_error_code"] for it in events(result, "agent_decision_refused")]


def fetched(project):
    return [call["arguments"]["key"] for call in project.calls("Fetch")]
