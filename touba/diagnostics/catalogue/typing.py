"""Faults of types, values and labels, and those that the AIR loader finds."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {
    "AirInvalid": Entry(
        "setup",
        "The file is not AIR that this version can run: it has another version, a bad shape, a "
        "ref to nothing or a type error. The message gives the JSON path. Compile the source "
        "again with `toubac compile`.",
    ),
    "UnknownValue": Entry(
        "compile",
        "No parameter or local of this name is visible here. A name lives to the end of its "
        "block. Correct the spelling, or bind the value earlier.",
    ),
    "IncompatibleExpressionType": Entry(
        "compile",
        "The value's type is not the one that its place expects. An Int widens to a Float or a "
        "Decimal, but never inside a List or Optional. Scalars, and Lists and Maps of them, "
        "widen to Json. Convert the value, or change the declared type.",
    ),
    "InvalidExpressionOperandType": Entry(
        "compile",
        "An operator, built-in, f-string hole, `.` or `present` got a value that it cannot "
        "take; or a literal date or decimal is not one; or nothing says what `[]` holds. Convert "
        "the value, or give the list a type with `bind`.",
    ),
    "InvalidNumericLiteral": Entry(
        "compile",
        "An Int is at most 9007199254740991, and a Float is finite. Use a smaller number, or a "
        "Text for a long identifier.",
    ),
    "StaticExpressionDivisionByZero": Entry(
        "compile",
        "The divisor of `/`, `//` or `%` is a literal zero, so this would always fail. Change "
        "the divisor.",
    ),
    "UnknownExpressionField": Entry(
        "compile",
        "The record has no field of the name after `.`. Correct the spelling, or add the field "
        "to its type.",
    ),
    "InvalidLoopCollection": Entry(
        "compile",
        "`for`, `each` and a comprehension go through a List. Give one; open an Optional first "
        "with `if present`.",
    ),
    "InvariantLoopCondition": Entry(
        "compile",
        "The condition of `while` is `true` or `false`, so the loop never ends or never runs. "
        "Use `for` or `if`.",
    ),
    "UnknownRecordType": Entry(
        "compile",
        "`record` names a type that has no fields, or `copy` was given a value that is no "
        "record. Use a type declared with `type`.",
    ),
    "UnknownRecordField": Entry(
        "compile",
        "`record` or `copy` sets a field that the type does not have. Correct the spelling, or "
        "remove it.",
    ),
    "MissingRecordField": Entry(
        "compile",
        "`record` leaves out a field that has no default. Give the field a value, or a default "
        "in its type.",
    ),
    "DuplicateRecordField": Entry(
        "compile",
        "`record` or `copy` sets one field twice. Remove one.",
    ),
    "RecordFieldTypeMismatch": Entry(
        "compile",
        "In `record` or `copy`, a value is not of its field's type. Convert the value, or "
        "change the field.",
    ),
    "DuplicateField": Entry(
        "compile",
        "A type declares two fields of one name. Rename or remove one.",
    ),
    "DuplicateParameter": Entry(
        "compile",
        "A declaration takes two parameters of one name. Rename or remove one.",
    ),
    "InvalidFieldConstraint": Entry(
        "compile",
        "A constraint does not suit its field's type, its bounds are out of order, or a literal "
        "breaks it. `format` is for Text, `length` for Text and List, `min` and `max` for "
        "numbers. Correct the constraint or the literal.",
    ),
    "InvalidFieldDefault": Entry(
        "compile",
        'A default is a scalar literal, `date("...")`, `decimal("...")`, `none(TYPE)` or `[]`, of '
        "the field's type and within its constraints. Change or remove the default.",
    ),
    "DuplicateEnumVariant": Entry(
        "compile",
        "An enum lists a member twice, or gives two members one spelling. Keep one.",
    ),
    "UnknownEnumVariant": Entry(
        "compile",
        "The name before `.` is not an enum, or has no such member. Correct the spelling, or "
        "add the member.",
    ),
    "UnsupportedModuleConstantExpression": Entry(
        "compile",
        'The value of `define` is one scalar literal, `date("...")`, `decimal("...")` or an enum '
        "member. Write the value out, or compute it in a function.",
    ),
    "MatchRequiresEnum": Entry(
        "compile",
        "`match` works on an enum only. Use `if` for other values.",
    ),
    "MatchCaseTypeMismatch": Entry(
        "compile",
        "A `case` names a member of another enum than the one being matched. Use a member of "
        "that enum.",
    ),
    "DuplicateMatchCase": Entry(
        "compile",
        "A `match` has two cases for one member. Remove one.",
    ),
    "NonExhaustiveMatch": Entry(
        "compile",
        "A `match` needs a case for every member, or an `else`. Add what is missing.",
    ),
    "DuplicateLocalBinding": Entry(
        "compile",
        "`bind` or `if present` reuses a visible name. Values never change, so choose another "
        "name.",
    ),
    "DuplicateResultBinding": Entry(
        "compile",
        "`into`, `for` or `each` reuses a visible name. Values never change, so choose another "
        "name.",
    ),
    "MissingFunctionReturn": Entry(
        "compile",
        "Some path through a function reaches its end. End each path with `give`: an `if` needs "
        "an `else`, and a loop may not run.",
    ),
    "MissingGiveValue": Entry(
        "compile",
        "The declaration has `gives`, so `give` needs a value. Add one.",
    ),
    "UnreachableStatement": Entry(
        "compile",
        "Every path has ended with `give`, `stop` or `fail` before this statement. Remove it, or "
        "move it up.",
    ),
    "FunctionNotPure": Entry(
        "compile",
        "A function calls only other functions, and has no `parallel`. Make it a skill.",
    ),
    "HumanApprovalInFunction": Entry(
        "compile",
        "A function cannot wait for an approval or a review. Make it a skill.",
    ),
    "UserInteractionInFunction": Entry(
        "compile",
        "A function cannot use `show` or `ask`. Make it a skill.",
    ),
    "StrategyInterfaceRequired": Entry(
        "compile",
        "A called strategy, and any target of `parallel`, must declare its result. Add `gives "
        "TYPE` to it.",
    ),
    "EnrichedAgentCallBlocked": Entry(
        "compile",
        "An agent without `gives` is called by its name alone. Remove the `with` and `into` "
        "lines, or give the agent a signature.",
    ),
    "MissingAgentInterfaceOutput": Entry(
        "compile",
        "An agent that has `takes` also needs `gives`. Add `gives TYPE`.",
    ),
    "MissingExplicitCallArgument": Entry(
        "compile",
        "A call with any `with` or `into`, and any call of an agent or strategy, passes every "
        "parameter. Add `with NAME as VALUE` for each.",
    ),
    "UnknownCallArgument": Entry(
        "compile",
        "A `with` line names no parameter of the target. Correct the spelling, or remove the line.",
    ),
    "DuplicateCallArgument": Entry(
        "compile",
        "A call passes one parameter twice, or `parallel` repeats a clause. Remove one line.",
    ),
    "UnknownToolCapability": Entry(
        "compile",
        "`requires` takes only network, network_local, filesystem_read, filesystem_write, "
        "process, external_api, secret_read, human_approval, memory_read, memory_write and "
        "memory_append. Use one of them.",
    ),
    "DuplicateToolCapability": Entry(
        "compile",
        "A tool requires one capability twice. Keep one.",
    ),
    "DuplicateToolSecret": Entry(
        "compile",
        "A tool lists one secret twice. Keep one.",
    ),
    "DuplicateToolMemoryAccess": Entry(
        "compile",
        "A tool uses one memory in one mode twice. Keep one line.",
    ),
    "MissingToolSecretReadCapability": Entry(
        "compile",
        "A tool that has `secrets` must say so in its capabilities. Add `requires secret_read`.",
    ),
    "MissingMemoryReadCapability": Entry(
        "compile",
        "A tool that reads a memory must say so in its capabilities. Add `requires memory_read`.",
    ),
    "MissingMemoryWriteCapability": Entry(
        "compile",
        "A tool that writes a memory must say so in its capabilities. Add `requires memory_write`.",
    ),
    "MissingMemoryAppendCapability": Entry(
        "compile",
        "A tool that appends to a memory must say so in its capabilities. Add `requires "
        "memory_append`.",
    ),
    "InvalidHumanApprovalPolicy": Entry(
        "compile",
        "An approval's option has a bad value. `role` and `exclude_signers` are string literals "
        "of 1 to 128 bytes, `timeout_ms` is an Int from 1 to 2592000000, and `distinct_from` is "
        '"initiator", "previous" or "initiator_and_previous". A tool\'s approval takes only '
        "these, as literals, and a `when` that does not use `now()`. Correct the option.",
    ),
    "HumanApprovalRejectionMustTerminate": Entry(
        "compile",
        "`on rejected` could run on into the code that needs the approval. End it with `give`, "
        "`stop` or `fail`.",
    ),
    "HumanApprovalExpirationMustTerminate": Entry(
        "compile",
        "`on expired` could run on into the code that needs the approval. End it with `give`, "
        "`stop` or `fail`.",
    ),
    "MissingTriggerArgument": Entry(
        "compile",
        "A trigger passes every parameter of its strategy. Add `with NAME as VALUE` for each.",
    ),
    "UnknownTriggerArgument": Entry(
        "compile",
        "A trigger's `with` line names no parameter of its strategy. Correct the spelling, or "
        "remove the line.",
    ),
    "DuplicateTriggerArgument": Entry(
        "compile",
        "A trigger passes one parameter, or names one key of its principal, twice. Remove one "
        "line.",
    ),
    "InvalidTriggerArgument": Entry(
        "compile",
        "A trigger passes a scalar literal or a constant of the parameter's type or, on a "
        "request, `payload.NAME`. A `for` line takes only `payload.NAME`. Use one of those.",
    ),
    "BareCallValueMissing": Entry(
        "compile",
        "A warning. A call without `with` lines fills each parameter from the value of the same "
        "name, and here there is none of the right type. Pass the arguments with `with`.",
    ),
    "FallbackMismatch": Entry(
        "compile",
        "A warning. A fallback must be a function, tool, skill or strategy that takes values "
        "which the skill has, by name, and gives what the skill gives. This one would fail when "
        "it is needed. Change its signature, or choose another.",
    ),
    "ImplicitResult": Entry(
        "compile",
        "A warning. A skill or strategy that declares `gives` can reach its end, where it gives "
        "the latest value produced, whatever its type. End every path with `give`.",
    ),
    "ScheduleUnusable": Entry(
        "compile",
        "A warning. A schedule is `every`, then a number directly followed by s, m, h or d, for "
        'at most 2147483647 ms, or `cron` and five fields. Write it like "every 15m" or '
        '"cron 0 9 * * 1-5".',
    ),
    "TriggerPrincipalMissing": Entry(
        "compile",
        "A warning. The trigger's strategy can reach a `per` memory or a pinned parameter, and "
        "the trigger does not say whom its run is for, so the run would be refused. Add `for KEY "
        "as payload.NAME`.",
    ),
    "EndlessLoop": Entry(
        "compile",
        "A warning. A value never changes, so a `while` that starts goes on until something "
        "inside it ends it, and here nothing does but a failure or a limit. Leave it with `give`, "
        "`stop` or `fail`, or use `for`.",
    ),
    "InvalidPin": Entry(
        "compile",
        "`pins` names a Text parameter of its tool, once. Correct the name or the type.",
    ),
    "InvalidProtection": Entry(
        "compile",
        "`protects` names parameters of its tool, each once, and `known` follows at least one. A "
        "tool's own parameter is never `untrusted`. Correct the clause.",
    ),
    "UntrustedFlow": Entry(
        "compile",
        "Untrusted data can reach a protected argument or a clean memory, or can decide a "
        "protected call, so the guard may refuse this call. The message shows the path. Give the "
        "tool `human.approve` with `when untrusted`, check the value in a function that "
        "`endorses` it, or declare the memory `untrusted`.",
    ),
    "DecimalValueInvalid": Entry(
        "business",
        "`decimal(...)` was given text that is not a decimal number, or a Decimal has too many "
        "digits: the limit is 100 on each side of the point. Check the value first.",
    ),
}
