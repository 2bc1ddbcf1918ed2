"""Faults in syntax, names, imports and scopes."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {
    "SourceUnreadable": Entry(
        "setup",
        "A source file is missing, cannot be opened, is not a plain file or is not UTF-8. Check "
        "the path and its permissions, and save the file with the UTF-8 encoding.",
    ),
    "UnknownCode": Entry(
        "setup",
        "`toubac explain` knows no such code. Run it with no code to list them all.",
    ),
    "ParseError": Entry(
        "compile",
        "The text does not follow the grammar. The message says what was expected. Only the "
        "first syntax error of each declaration is reported, so fix it and check again.",
    ),
    "InvalidTextLiteral": Entry(
        "compile",
        "A string holds a bad escape, a raw control character or half of a surrogate pair. "
        "Strings take exactly the escapes of JSON: write a tab as `\\t` and a backslash as `\\\\`.",
    ),
    "SourceTextDirectionInvalid": Entry(
        "compile",
        "The file holds a character that changes the direction of text (U+202A to U+202E, or "
        "U+2066 to U+2069), so a reviewer may see other code than the compiler does. Remove it. "
        "In a string, write it as a `\\u` escape.",
    ),
    "SourceComplexityExceeded": Entry(
        "compile",
        "A file is over 16 MiB, 2,000,000 tokens or 1,000 syntax errors, or blocks nest over 63 "
        "deep, or an expression or type nests over 100 deep, or a name is over 500 characters. "
        "Split the module, move inner blocks to a function, or name inner parts with `bind`.",
    ),
    "AmbiguousNegation": Entry(
        "compile",
        "A warning. `not` binds tighter than a comparison, so `not a == b` means `(not a) == "
        "b`. Add parentheses to say which you mean.",
    ),
    "MissingModule": Entry(
        "compile",
        "Every file names its module. Start it with a line such as `module shop.orders`.",
    ),
    "DuplicateModule": Entry(
        "compile",
        "A file has one `module` line. Move the other module to a file of its own.",
    ),
    "ImportPlacementInvalid": Entry(
        "compile",
        "Imports follow the `module` line, before `limits run` and any declaration. Move the "
        "import up.",
    ),
    "InvalidRunLimits": Entry(
        "compile",
        "A module has at most one `limits run` block, after its imports and before its "
        "declarations. It holds one or more of `max_run_ms` and `max_steps` (at least 1), and "
        "`max_tool_calls`, `max_agent_invocations` and `max_provider_calls` (at least 0), each "
        "once, as in `max_steps as 1000`.",
    ),
    "DuplicateDefinition": Entry(
        "compile",
        "The declarations of a module share one set of names, whatever their kind. Rename or "
        "remove one.",
    ),
    "DuplicateMemoryDeclaration": Entry(
        "compile",
        "The module declares this memory twice. Remove one `memory` line, or rename it if it is "
        "another memory.",
    ),
    "DuplicateDeclarationClause": Entry(
        "compile",
        "A declaration has at most one `description`, `gives`, `do`, `untrusted`, `endorses` and "
        "`when`. A skill has one `on failure`, an agent one of each `on`, and a trigger one `on`, "
        "`runs` and `limits`. Merge the two, or remove one.",
    ),
    "ImportKindUnsupported": Entry(
        "compile",
        "The word after `import` is `type` (for enums too), `define`, `memory`, `function`, "
        "`tool`, `skill`, `agent` or `strategy`. A trigger cannot be imported.",
    ),
    "ImportKindMismatch": Entry(
        "compile",
        "The module declares this name as another kind. Write that kind after `import`, with "
        "one line for each kind.",
    ),
    "ImportModuleNotFound": Entry(
        "compile",
        "Module `a.b` is sought at `a/b.tb` under the source root: the nearest folder named "
        "`src` above the entry file, or else the entry file's folder. That file must say "
        "`module a.b`. Correct the name, move the file, or add a root with `--root`.",
    ),
    "ImportDeclarationNotFound": Entry(
        "compile",
        "The module does not declare the name that an import or a `callable_by` line gives. A "
        "module does not pass on what it imports. Correct the name, or import it from the "
        "module that declares it.",
    ),
    "DuplicateImport": Entry(
        "compile",
        "The name is imported twice. There are no aliases: remove one import, or rename one of "
        "the declarations.",
    ),
    "ImportNameCollision": Entry(
        "compile",
        "The name is both imported and declared in this module. Remove the import, or rename "
        "the declaration.",
    ),
    "ImportCycleDetected": Entry(
        "compile",
        "Modules import each other, directly or through others. Move what they share to a "
        "module that imports none of them. To admit a caller without importing it, name it in "
        "full: `callable_by strategy shop.desk.Open`.",
    ),
    "DuplicateProjectModule": Entry(
        "compile",
        "Two files under the source roots declare the same module. Rename one, or leave out its "
        "root.",
    ),
    "UnknownTypeReference": Entry(
        "compile",
        "The name is not a type here. The built-in types are Text, Int, Float, Decimal, Boolean, "
        "Date, DateTime, Json, Approval, `List of T`, `Map of T` and `Optional of T`. Declare "
        "others with `type` or `enum`, or import them.",
    ),
    "UnknownReference": Entry(
        "compile",
        "A `uses` line, a call or a fallback names nothing that this module declares or "
        "imports, or a call names something that cannot be called. Correct the name, or import "
        "it.",
    ),
    "UnknownMemoryReference": Entry(
        "compile",
        "The name is not a memory here. Declare it with `memory Name`, or, if another module "
        "declares it, write `import memory Name from a.b`.",
    ),
    "InvalidGiveValue": Entry(
        "compile",
        "A capitalised name after `give` must be a constant. A type's name is not a value: "
        "build one with `record Name { ... }`, or give a member such as `Status.open`.",
    ),
    "UnsupportedExpression": Entry(
        "compile",
        "A capitalised name in an expression must be a constant. Declare it with `define`, or "
        "import it. To use a function's result, call it on a line of its own with `into`.",
    ),
    "MissingSignatureOutput": Entry(
        "compile",
        "A function, tool or skill states the type of its result. Add a line such as `gives Text`.",
    ),
    "MissingExecutableBody": Entry(
        "compile",
        "A function, skill or strategy needs a body. Add `do`, with its statements indented "
        "under it.",
    ),
    "MissingAgentResponsibility": Entry(
        "compile",
        'An agent tells its model what it is for. Add a line such as `responsibility "Answer '
        'questions about orders."`.',
    ),
    "DuplicateAgentResponsibility": Entry(
        "compile",
        "An agent has one `responsibility`. Join the two texts into one.",
    ),
    "InvalidAgentResponsibility": Entry(
        "compile",
        "The agent's `responsibility` is blank. Say what the agent is for: its model reads this.",
    ),
    "MultipleCallResultBindings": Entry(
        "compile",
        "A call has one result, so at most one `into`. Remove the other.",
    ),
    "UnsupportedCstNode": Entry(
        "compile",
        "A block has the wrong set of lines. `parallel` needs `each`, `into`, `max_concurrency "
        "N` and `max_items M`, with 1 <= N <= M. An approval has at most one `on rejected` and "
        "one `on expired`, and a tool at most one `human.approve`.",
    ),
    "UnusedFailureHandler": Entry(
        "compile",
        "A warning. This part of `on failure` never runs: the skill calls nothing, or the line "
        "is not the first of the block. Remove it. To try several fallbacks in turn, give the "
        "fallback skill an `on failure` of its own.",
    ),
    "InvalidMemoryAccess": Entry(
        "compile",
        "The modes of access are `read`, `write` and `append`. None implies another, so write "
        "one line for each.",
    ),
    "DuplicateMemoryScope": Entry(
        "compile",
        "The owner lists the same memory and mode twice. Remove one line.",
    ),
    "OwnerMemoryScopeMissing": Entry(
        "compile",
        "A tool's memory access is not covered by the owner that answers for it. A skill or "
        "strategy needs a `memory Name MODE` line for each need of the tools that it calls, "
        "fallbacks included. An agent needs one for every tool that its `uses` lines reach "
        "through skills and strategies, up to any other agent. Scopes are never lent, and no "
        "mode implies another. Add the line, or stop reaching the tool.",
    ),
    "CapabilityNotDeclaredInUses": Entry(
        "compile",
        "A skill or strategy lists each tool, skill, agent and strategy that it calls or falls "
        "back to. Add a `uses Name` line. Functions need none.",
    ),
    "AgentCallerNotAllowed": Entry(
        "compile",
        "An agent can be called only by the strategies and agents that its `callable_by` lines "
        "name, and never by a skill. Add `callable_by strategy Name` or `callable_by agent "
        "Name` to the agent that is called.",
    ),
    "InvalidCallableByCallerKind": Entry(
        "compile",
        "Only a strategy or an agent can call an agent. Write `callable_by strategy Name` or "
        "`callable_by agent Name`.",
    ),
    "UnknownCallableByCaller": Entry(
        "compile",
        "The `callable_by` line names no strategy or agent of that kind here. Correct the kind "
        "or the name. Name a caller from another module in full, as in `shop.desk.Open`.",
    ),
    "DuplicateCallableByRule": Entry(
        "compile",
        "The agent admits the same caller twice. Remove one `callable_by` line.",
    ),
    "AgentCapabilityDescriptionRequired": Entry(
        "compile",
        "A warning when compiling. A model picks from an agent's tools, skills and functions by "
        "their descriptions, so a run that asks a model refuses one without. Add a `description "
        '"..."` line to it.',
    ),
    "MissingHumanApprovalContextArgument": Entry(
        "compile",
        "An approval shows the person what they are deciding. Add `with context as VALUE`, of "
        "any type.",
    ),
    "MissingHumanApprovalDecisionBinding": Entry(
        "compile",
        "An approval names its decision. Add a line such as `into decision`.",
    ),
    "UnknownHumanApprovalArgument": Entry(
        "compile",
        "An approval takes `context`, and the options `role`, `exclude_signers`, "
        "`distinct_from` and `timeout_ms`. Put anything else inside the context.",
    ),
    "MissingUserInteractionMessageArgument": Entry(
        "compile",
        '`show` needs the text to show. Add `with message as "..."` under it.',
    ),
    "MissingUserInteractionPromptArgument": Entry(
        "compile",
        '`ask` needs the question. Add `with prompt as "..."` under it.',
    ),
    "UnknownUserInteractionArgument": Entry(
        "compile",
        "`show` takes only `message`, and `ask` only `prompt`. Build one Text with an f-string.",
    ),
    "MissingUserInteractionResultBinding": Entry(
        "compile",
        "`ask` names the person's answer. Add a line such as `into answer`.",
    ),
    "UnexpectedUserInteractionResultBinding": Entry(
        "compile",
        "`show` has no result. Remove the `into` line, or use `ask` to get an answer.",
    ),
    "MissingTriggerEvent": Entry(
        "compile",
        'A trigger says when it fires. Add `on schedule "every 1h"` or `on request POST "/path"`.',
    ),
    "UnsupportedTriggerEventKind": Entry(
        "compile",
        "A trigger fires `on schedule` or `on request`. Use one of the two.",
    ),
    "InvalidTriggerEventValue": Entry(
        "compile",
        "A schedule is one string that is not blank. A request has a method (GET, POST, PUT, "
        "PATCH or DELETE) and a path that starts with `/` and holds no white space.",
    ),
    "MissingTriggerTarget": Entry(
        "compile",
        "A trigger says what it starts. Add `runs strategy Name`.",
    ),
    "UnsupportedTriggerTargetKind": Entry(
        "compile",
        "A trigger runs only a strategy. Write a strategy that makes the call, and name it in "
        "`runs strategy Name`.",
    ),
    "UnknownTriggerTarget": Entry(
        "compile",
        "The name after `runs strategy` is not a strategy here. Correct it, or import the "
        "strategy.",
    ),
    "MissingTriggerLimits": Entry(
        "compile",
        "A trigger is bounded. Add a `limits` block with `max_runs_per_day as N` and "
        "`timeout_ms as N`.",
    ),
    "MissingTriggerLimit": Entry(
        "compile",
        "A trigger's `limits` block needs both `max_runs_per_day` and `timeout_ms`. Add the "
        "missing one.",
    ),
    "InvalidTriggerLimit": Entry(
        "compile",
        "A trigger's limits are `max_runs_per_day` and `timeout_ms`, each a whole number of at "
        "least 1, written out. Correct the name or the value.",
    ),
    "DuplicateTriggerLimit": Entry(
        "compile",
        "The trigger sets the same limit twice. Remove one line.",
    ),
}
