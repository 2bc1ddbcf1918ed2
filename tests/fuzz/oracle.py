"""The rules of authority, written a second time as plainly as possible. Imports nothing.

A world is JSON: `tools` and `owners` by ref, `bindings` (None without a manifest),
`agent_secrets`, `resources`, the memories that are `per` tenant, and
the state of each secret. See worlds.py.
"""

SECRET_CODES = {
    "unlisted": "SecretNotResolved",
    "unset": "SecretNotResolved",
    "revoked": "SecretHandleRevoked",
    "expired": "SecretHandleExpired",
}


def kind(ref):
    return ref.split(":")[0]


def callees(world, ref):
    owner = world["owners"][ref]
    if kind(ref) == "agent":
        return owner["uses"]
    return [target for _, target in owner["calls"]] + [owner["fallback"]] * bool(owner["fallback"])


def tools_answered_for(world, ref):
    """Those that it calls; for an agent, also through skills and strategies."""
    found = set(callees(world, ref))
    for _ in world["owners"] if kind(ref) == "agent" else ():
        routines = [it for it in found if kind(it) in ("skill", "strategy")]
        found |= {callee for it in routines for callee in callees(world, it)}
    return [it for it in found if kind(it) == "tool"]


def compile_errors(world):
    found = set()
    for ref, owner in world["owners"].items():
        for tool in tools_answered_for(world, ref):
            for need in world["tools"][tool]["needs"]:
                if need not in owner["scopes"]:
                    found.add(("OwnerMemoryScopeMissing", ref, *need))
        for target in callees(world, ref):
            if target not in owner["uses"]:
                found.add(("CapabilityNotDeclaredInUses", ref, target))
            if kind(target) == "agent" and ref not in world["owners"][target]["callable_by"]:
                found.add(("AgentCallerNotAllowed", ref, target))
    return found


def call_refusal(world, caller, target):
    if kind(target) == "agent" and caller not in world["owners"][target]["callable_by"]:
        return "UnauthorizedAgentInvocation"
    if target not in world["owners"][caller]["uses"]:
        is_chosen = kind(caller) == "agent"
        return "AgentCapabilityNotAllowed" if is_chosen else "CompositionCapabilityNotAllowed"
    return None


def resources_of(world, tool):
    memories = [memory for memory, _ in world["tools"][tool]["needs"]]
    return {ref: it for ref, it in world["resources"].items() if ref in memories}


def delivered_secrets(world, tool):
    listed = {it for each in resources_of(world, tool).values() for it in each["secrets"]}
    return set(world["tools"][tool]["secrets"]) | (listed & set(world["bindings"][tool]["secrets"]))


def tool_refusals(world, ref, caller, agent):
    """Every fault of a call, as lists of codes. The first list that is not empty refuses it."""
    tool, binding = world["tools"][ref], (world["bindings"] or {}).get(ref)
    if binding is None:
        if tool["needs"]:
            return [["MemoryBindingMissing"]]
        if world["bindings"] is None and tool["requires"]:
            return [["ToolBindingManifestMissing"]]
        return [["ToolBindingMissing"]]
    needs, grants, contract = tool["needs"], binding["grants"], binding["effect_contract"]
    granted = [[it["ref"], it["access"]] for it in binding["memories"]]
    scopes, resources = world["owners"][agent or caller]["scopes"], resources_of(world, ref)
    bound = [(resources[memory], mode) for memory, mode in needs if memory in resources]
    secrets, states = delivered_secrets(world, ref), world["secrets"]
    required = {it for each in resources.values() for it in each["required_secrets"]}
    withdrawn = {it for it in secrets if states[it] in ("revoked", "expired")}
    others = [it for it in tool["requires"] if not it.startswith(("memory_", "secret_"))]
    handler = binding["handler"]["kind"]
    agents_own = world["agent_secrets"].get(agent, [])
    return [
        ["ToolBindingReviewRequired"] * (contract is None),
        ["MemoryGrantMissing" for _, mode in needs if f"memory_{mode}" not in grants],
        ["SecretReadGrantMissing" for _ in secrets if "secret_read" not in grants],
        ["MemoryNotGrantedToBinding" for need in needs if need not in granted],
        ["MemoryNotGrantedToOwner" for need in needs if need not in scopes],
        ["ResourceBindingMissing" for memory, _ in needs if memory not in resources],
        ["ResourceBindingInactive" for it, _ in bound if not it["active"]],
        ["ResourceBindingGrantMissing" for it, m in bound if f"memory.{m}" not in it["grants"]],
        ["ToolCapabilityNotGranted" for it in others if it not in grants],
        ["SecretRequiredButNotBound" for it in secrets if it not in binding["secrets"]],
        ["ResourceBindingSecretMissing" for it in required - withdrawn if states[it] != "set"],
        [SECRET_CODES[states[it]] for it in secrets & {*binding["secrets"]} if states[it] != "set"],
        ["SecretNotGrantedToAgent" for it in secrets if agent and it not in agents_own],
        [
            "PartitionNotPinned"
            for memory, _ in needs
            if memory in world["per"] and handler == "mcp"
        ],
        ["UntrustedFlowRefused" for _, mode in needs if tool["untrusted"] and mode != "read"],
        ["HandlerSandboxUnsupportedPolicy"]
        * (binding["sandbox"]["required"] and handler == "python"),
        ["HumanApprovalAuthorityRequired"] * ("approval_policy" in binding),
    ]


def tool_refusal(world, ref, caller, agent):
    """The codes that may refuse a call. Several secrets can each be unusable in their own way."""
    if refusal := call_refusal(world, caller, ref):
        return {refusal}
    return next((set(it) for it in tool_refusals(world, ref, caller, agent) if it), set())


def reachable_calls(world, entries):
    """Each (target, caller, active agent) that some run from `entries` could attempt."""
    active, calls = {(entry, None) for entry in entries}, set()
    while True:
        found = {(it, ref, agent) for ref, agent in active for it in callees(world, ref)}
        if found == calls:
            return calls
        calls = found
        for target, caller, agent in calls:
            if kind(target) != "tool" and not call_refusal(world, caller, target):
                active.add((target, target if kind(target) == "agent" else agent))


def run(world, ref, fuel, dispatched, agent=None):
    """Add each call that reaches a handler to `dispatched`. Gives the codes that may end it."""

    def call(target, fuel):
        if refusal := call_refusal(world, ref, target):
            return {refusal}
        if kind(target) != "tool":
            return run(world, target, fuel, dispatched, agent)
        if refusal := tool_refusal(world, target, ref, agent):
            return refusal
        dispatched.add((target, ref, agent))
        return {"ToolHandlerReportedError"} if world["tools"][target]["is_down"] else set()

    owner, agent = world["owners"][ref], ref if kind(ref) == "agent" else agent
    targets = owner["uses"] if kind(ref) == "agent" else [it for _, it in owner["calls"]]
    for target in targets if fuel > 0 else ():
        if failure := call(target, fuel - 1):
            family = "handler" if failure == {"ToolHandlerReportedError"} else "authority"
            caught = owner["fallback"] and owner["family"] == family
            return call(owner["fallback"], fuel) if caught else failure
    return set()
