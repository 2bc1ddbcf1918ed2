"""The server, its triggers and its people."""

from touba.diagnostics.catalogue.entry import Entry

_EXPLANATIONS = {
    "ServerExtraMissing": (
        '`touba serve` and `touba trigger` need more libraries. Run `pip install "touba[server]"`.'
    ),
    "ServerAddressUnavailable": (
        "The server cannot listen there: the port is taken, or the address is not this machine's. "
        "Choose another with `--port` or `--bind`."
    ),
    "ServerBusy": (
        "The server has as many runs queued, or event streams open, as it allows (503). Send the "
        "request again after the time in `Retry-After`. `--queue-max-entries` raises the first "
        "bound."
    ),
    "ServerFault": (
        "The server met a fault of its own (500), whose kind is in its log. The request may have "
        "taken effect, so send it again only with the same run id or event id."
    ),
    "ForeignOrigin": (
        "The request's `Host` or `Origin` is not the server's own, as when another site's page "
        "sends it (403). Behind a proxy, name the address that people use with `--public-url`."
    ),
    "HttpRequestInvalid": (
        "The request's body or query is not what the route takes (400): it is not JSON, is nested "
        "over 100 deep, or has a wrong or unknown key. The message says which."
    ),
    "HttpBodyTooLarge": "The body of a request to the API may be at most 1 MiB (413).",
    "HttpBodyTooSlow": "The whole body of a request must arrive within 5 seconds (408).",
    "HttpContentTypeUnsupported": "Send the body with `Content-Type: application/json` (415).",
    "TokenRequired": (
        "The request has no bearer token, or one that is unknown, revoked or expired (401). "
        "`touba token create` makes one."
    ),
    "TokenRightMissing": (
        "The token lacks the right that the route needs: `run`, `decide` or `audit` (403). A JWT "
        "has the rights that its `scope` or its roles claim names."
    ),
    "TokenExists": "A name has one token. Revoke it first, or choose another name.",
    "TokenNotFound": "No token has that name. Check the spelling, and the folder in `--host`.",
    "PeopleFileInvalid": (
        "touba.people.json cannot be read; the message says where. Until it is mended, the server "
        "accepts none of its tokens (503)."
    ),
    "OidcIssuerUnavailable": (
        "The issuer's discovery document or keys could not be fetched, so a JWT cannot be checked "
        "(503). The server's log says why. `--oidc-issuer` must be exactly the tokens' `iss`."
    ),
    "NotifySecretInvalid": (
        "The secret that signs notices is `whsec_` and the base64 of 24 or more random bytes, in "
        "TOUBA_NOTIFY_SECRET. Only a server with a state file can make and keep its own."
    ),
    "TriggerUnknown": "The program has no such trigger. Name one as `trigger:module/Name`.",
    "TriggerDisabled": (
        'A trigger runs only if its entry in the manifest\'s "triggers" has `"enabled": true`.'
    ),
    "TriggerSourceMismatch": (
        "The trigger is declared `on schedule` and used as a request, or the other way round. Make "
        "the manifest's `source.kind` agree. `trigger run` takes only schedules."
    ),
    "TriggerScheduleUnsupported": (
        'A schedule is "every N" with s, m, h or d, up to 24 days, or "cron" and five fields that '
        "are sometimes due. The manifest's `source.timezone` is an IANA name, such as Europe/Paris."
    ),
    "TriggerPayloadContractInvalid": (
        'The manifest\'s "payload" does not fit the trigger. Its "map" gives a path, such as '
        "`$.order.id`, for each input that the trigger takes from `payload`, and names only inputs."
    ),
    "TriggerRouteConflict": (
        "Two enabled triggers have the same method and path, or one has a path of the server's "
        "own. Change a path, or disable one of them."
    ),
    "TriggerServiceAuthRequired": (
        "Off loopback, the server needs a trigger token. A trigger with `for`, or one behind a "
        "proxy, needs a token or a signature. Put the secret in an environment variable, and name "
        "that with `--auth-token-env` or `--signature-secret-env`."
    ),
    "TriggerRouteNotFound": (
        "Neither an enabled trigger nor the server itself has this method and path (404). "
        "`/openapi.json` lists those that `touba serve` has."
    ),
    "TriggerUnauthorized": (
        "The trigger token is missing or wrong (401). Send it as `Authorization: Bearer`, or in "
        "`x-touba-trigger-token`."
    ),
    "TriggerPayloadTooLarge": (
        "The body is over the trigger's `payload.max_bytes`, which is at most 65,536 (413)."
    ),
    "TriggerEventIdInvalid": (
        "`x-touba-event-id` is 1 to 128 letters, digits and `._:-`. A signed request must have "
        "one (400)."
    ),
    "TriggerSignatureInvalid": (
        "`x-touba-signature` does not match the request, or `x-touba-timestamp` is over 5 minutes "
        "from the server's clock (401)."
    ),
    "TriggerPayloadContentTypeUnsupported": (
        "The request's content type is not among the trigger's `payload.content_types`, by default "
        "`application/json` (415)."
    ),
    "TriggerPayloadInvalid": (
        "The body is not JSON, or a field that the trigger reads is absent or of the wrong type "
        "(400). The message names the field."
    ),
    "TriggerEventPayloadConflict": (
        "An event with this id came before, with another body (409). Give each event its own id."
    ),
    "TriggerReplayRejected": (
        "The run of this event has already ended, so it is not run again (409). A sender can take "
        "this as delivered."
    ),
    "TriggerEventTerminal": (
        "The run of this event needs an operator, as when a write is in doubt (409). "
        "`touba runs show` says how to go on."
    ),
    "TriggerRateLimited": (
        "The trigger has had its `max_runs_per_day` (429). The count starts again at midnight UTC."
    ),
    "TriggerQueueCapacityExceeded": (
        "As many runs are queued as the server allows (503). Send the event again after the time "
        "in `Retry-After`."
    ),
}

CODES: dict[str, Entry] = {
    **{code: Entry("setup", text) for code, text in _EXPLANATIONS.items()},
    "TriggerLimitExceeded": Entry(
        "business",
        "A run took more active time than its trigger's `timeout_ms`, or the manifest sets a "
        "trigger's limit above the program's own. A manifest can only lower a limit.",
    ),
}
