// Everything about one call.

const REPEATED_KEYS = ["caller_ref", "agent_ref", "tool_ref", "target_ref", "argument_count", "digest_kind"];

/** A call's events with their times, less the two that its own heading stands for. */
function eventsOf(call) {
  const events = call.events.map((event, at) => ({ ...event, at: call.times[at] }));
  return events.filter((it) => !["call_started", "call_completed"].includes(it.kind));
}

function ownValues(call, event) {
  const isOwn = ([key, value]) => !REPEATED_KEYS.includes(key) || (key === "target_ref" && value !== call.ref);
  return Object.entries(event.values).filter(isOwn).map(([key, value]) => [inWords(key), value]);
}

function eventSection(call, event) {
  const isBad = event.isRefusal || event.kind === "failure_detected";
  const summary = el("summary", el(`span.${isBad ? "toned.bad" : ""}`, inWords(event.kind)));
  return el("details", summary, fields([["at", timeAt(event.at)], ...ownValues(call, event)]));
}

const factLine = (fact) => el("p", el(`span.toned.${fact.tone}`, fact.gist), " ", el("span.faint", fact.detail));

function callFields(call) {
  const opening = call.events[0]?.values ?? {};
  return fields([
    ["code", call.status !== "completed" && call.code],
    ["started", timeAt(call.start)],
    ["took", duration(call.took)],
    ["source line", call.source],
    ["ref", call.ref],
    ["caller", opening.caller_ref],
    ["agent", opening.agent_ref],
    ["run", call === root && data.run.run_id],
    ["program digest", call === root && data.run.air_digest],
  ]);
}

const counters = () => section("Counters", data.counterLines.map((line) => el("p.mono.counters", line)));
const callTitle = (call) => dotted(spaced(call.kind, call.name), call.source);

function callDetails(call, reveal) {
  const feeders = feedersOf(call);
  const events = eventsOf(call);
  const feederLink = (it) => button("link", callTitle(it), () => reveal(it));
  const status = call === root ? data.status : call.status;
  return [
    el(".eyebrow", call.kind),
    el(".across", el("h2", call.name), tag(toneOfStatus(status), status)),
    explanations(call),
    el("section", callFields(call)),
    call.facts.length && section("What happened", firstOf(call.facts, factLine)),
    call === root && data.counterLines.length && counters(),
    feeders.length && section("May have been influenced by", firstOf(feeders, feederLink)),
    events.length && section("Events", firstOf(events, (it) => eventSection(call, it))),
  ];
}

/** On paper nothing can be selected, so each call's details follow the views. */
function printedDetails() {
  const eventLine = (call, event) =>
    el("p.faint", el("b", inWords(event.kind)), ` ${dotted(...ownValues(call, event).map((it) => it.join(" ")))}`);
  const feederTitles = (call) => feedersOf(call).map(callTitle).join("; ");
  const block = (call) => section(
    dotted(callTitle(call), call.status, call.code, timeAt(call.start)),
    call.facts.map(factLine),
    call.fedBy.length && el("p", `May have been influenced by ${feederTitles(call)}`),
    eventsOf(call).map((it) => eventLine(call, it)),
  );
  return [el("h2", "Details"), callFields(root), counters(), calls.map(block)];
}
