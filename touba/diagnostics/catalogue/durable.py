"""Faults in stored runs and people's decisions."""

from touba.diagnostics.catalogue.entry import Entry

_EXPLANATIONS = {
    "StateUnavailable": (
        "The state file cannot be opened or written: it is absent or read-only, or its disk is "
        "full. No write is dispatched without its record. Mend the cause, then resume the run."
    ),
    "StateInvalid": (
        "The state file is damaged, or is not Touba's. It was left as it is. Restore it from a "
        "backup, or name another with `--state`."
    ),
    "StateVersionUnsupported": "Another version of Touba wrote the state file. Use that version.",
    "SecretValueInState": (
        "One of the host's secrets would be stored with the run or traced: it stands in the "
        "program, an input, a name, the principal, a decision or the run's outcome. Leave it out: "
        "a tool gets a secret by its handle."
    ),
    "RunNotFound": (
        "No stored run has this id. `touba runs` lists them. Pass the same `--state` or "
        "`--temporal` as when it was started."
    ),
    "RunConflict": (
        "The stored run with this id has another program, entry, inputs or principal. Or it has "
        "functions that only its application can supply, or memories that have since changed in "
        "`per` or `untrusted`. Choose a new id, or resume it as it was started."
    ),
    "RunBusy": (
        "Another process or thread is driving the run. Wait for it to pause or end. If that "
        "process dies, the run is free at once."
    ),
    "RunErased": (
        "A run with this id was erased with its principal. It is refused so that a job which is "
        "delivered again does not write the erased data back. Give new work a new id."
    ),
    "RunInDoubt": (
        "A run of this principal has a write whose outcome is unknown, and erasing it would lose "
        "the only record. Settle it with `touba runs resolve`, and erase again."
    ),
    "UserInputsInvalid": "The `--user-inputs` file must hold an object from refs to answers.",
    "InvalidUserInput": "An answer in `--user-inputs` is not a JSON string. An `ask` gives Text.",
    "UnknownInteractionReference": (
        "A key of `--user-inputs` is no `ask` of the program. Run it once with `--output json`, "
        "and take the `interaction_ref` of its `pending_interaction`."
    ),
    "RunFinished": "The run has ended, so it needs no decision. `touba runs show` says how.",
    "ReplayDiverged": (
        "A resumed run reached a recorded call or request with other values, so it stopped "
        "rather than reuse the result or the approval. Resume it with the limits and the version "
        "of Touba that started it."
    ),
    "RequestNotFound": "The run has made no such request. `touba runs show` lists them.",
    "RequestAmbiguous": (
        "The run has several open requests, or several writes in doubt. Name one after the "
        "run's id; `touba runs show` lists them."
    ),
    "RequestAlreadyDecided": (
        "A request takes one decision, and this one has it. `touba resume` goes on with the run."
    ),
    "DecisionKindMismatch": (
        "A question takes `touba answer`, and an approval takes `touba approve` or `touba reject`."
    ),
    "HumanApprovalRoleRequired": (
        "The approval names a role. Someone who holds it must approve or reject, and say so with "
        "`--role`."
    ),
    "HumanApprovalSignerConflict": (
        "The approval's `distinct_from` rules out this signer, who started the run or has already "
        "approved in it. Another person must decide."
    ),
    "HumanApprovalExpired": (
        "The approval's deadline has passed. `touba resume` takes its `on expired` branch, or "
        "stops the run."
    ),
    "EffectNotInDoubt": (
        "Only a write whose outcome is unknown can be resolved. `touba runs show` lists them."
    ),
}
CODES = {code: Entry("setup", explanation) for code, explanation in _EXPLANATIONS.items()}
