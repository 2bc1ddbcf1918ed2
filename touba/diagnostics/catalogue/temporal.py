"""Faults in reaching or using Temporal."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {
    "TemporalExtraMissing": Entry(
        "setup",
        '`--temporal` needs Temporal\'s SDK. Run `pip install "touba[temporal]"`.',
    ),
    "TemporalSettingsInvalid": Entry(
        "setup",
        "The address, a name, a secret handle or a TEMPORAL_* variable cannot be used; the message "
        "says which. A handle names an environment variable, or an entry of the secrets file.",
    ),
    "TemporalUnreachable": Entry(
        "setup",
        "The Temporal server did not answer. Check the address, that the server is up, and that "
        "both sides agree on TLS. A run that has begun goes on without its client.",
    ),
    "TemporalRefused": Entry(
        "setup",
        "The Temporal server refused a request. Check that the namespace exists, and the API key "
        "or client certificate.",
    ),
    "TemporalNoWorker": Entry(
        "setup",
        "No worker took the work. Start `touba worker` with the same address, namespace and task "
        "queue, or add workers if all are busy.",
    ),
    "TemporalKeyMismatch": Entry(
        "setup",
        "The command, the workers and the stored run do not share one codec key. Give them all "
        "the same `--codec-key-handle` and key. A new key needs a new task queue.",
    ),
    "TemporalRunStuck": Entry(
        "setup",
        "Workers take the run and fail to carry it on: their version of Touba cannot replay it, "
        "they lack its codec key, or its own code computes for over 2 seconds in a few steps. "
        "Their log says which. Temporal keeps trying, so mend the cause or delete the run.",
    ),
    "TemporalRunClosed": Entry(
        "setup",
        "The run's workflow was deleted, terminated or cancelled in Temporal, so the run cannot go "
        "on. Start another.",
    ),
    "TemporalPayloadTooLarge": Entry(
        "handler",
        "On Temporal, AIR may take 1.5 MiB, and the inputs, an answer, and each request to or "
        "reply from a tool or model 1 MiB. Keep large content in a memory and pass its key.",
    ),
    "TemporalCallLost": Entry(
        "handler",
        "Five workers in turn died or fell silent during one call. See whether its handler "
        "crashes the worker, or blocks its event loop, as `time.sleep` in an `async def` does.",
    ),
    "TemporalHistoryFull": Entry(
        "business",
        "The run was stopped short of the size at which Temporal would end it without a trace: "
        "24,000 events, which is some 4,000 calls, or 40 MiB. Split the work among several runs.",
    ),
}
