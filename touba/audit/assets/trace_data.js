// The run, unpacked from the positions that trace_page.py packs.

const textsAt = (places) => places.map((at) => data.texts[at]);

const payloads = data.payloads.map(([isRefusal, kind, ...pairs]) => {
  const values = Object.create(null);
  for (let at = 0; at < pairs.length; at += 2) values[data.texts[pairs[at]]] = data.texts[pairs[at + 1]];
  return { isRefusal, kind: data.texts[kind], values };
});

const facts = data.facts.map(textsAt).map(([tone, gist, detail]) => ({ tone, gist, detail }));

const calls = [];
for (const packed of data.calls) {
  const parent = calls[packed[0]];
  const [kind, name, ref, source, status, code] = textsAt(packed.slice(1, 7));
  const [start, took, fedBy, events, times, factPlaces] = packed.slice(7);
  const call = {
    kind, name, ref, source, status, code, start, took, fedBy, times, parent,
    events: events.map((at) => payloads[at]),
    facts: factPlaces.map((at) => facts[at]),
    depth: parent ? parent.depth + 1 : 0,
    place: parent ? parent.children.length : 0,
    children: [],
    accesses: [],
    refusals: [],
  };
  parent?.children.push(call);
  calls.push(call);
}
const [root] = calls;

const accesses = data.accesses.map((packed) => {
  const call = calls[packed[0]];
  const [memory, partition, mode, outcome] = textsAt(packed.slice(1, 5));
  const [sources, evidence, digests] = packed.slice(5).map(textsAt);
  const access = { call, memory, partition, mode, outcome, sources, evidence, digests };
  call.accesses.push(access);
  return access;
});

const refusals = data.refusals.map(([at, ...places]) => {
  const [code, explanation] = textsAt(places);
  const refusal = { call: calls[at], code, explanation };
  calls[at].refusals.push(refusal);
  return refusal;
});

const hasEvent = (call, kind) => call.events.some((it) => it.kind === kind);
const isInDoubt = (access) => access.outcome === "may have happened";
const isDoubtful = (evidence) => data.doubtful.includes(evidence);
const memoryName = (access) => nameOf(access.memory) || "outside system";

const isUnconfined = (call) =>
  call.events.some(({ kind, values }) =>
    kind === "tool_binding_authorized" && values.confined !== "true" && values.handler_kind !== "store");

/** A negative place is a join, which stands for the places that it lists. */
function feedersOf(call) {
  const places = new Set(call.fedBy);
  for (const place of places) if (place < 0) for (const it of data.joins[~place]) places.add(it);
  return [...places].filter((place) => place >= 0).map((place) => calls[place]);
}

function timeAt(offset) {
  if (data.started === null || offset === null) return "";
  return clockTime(new Date(data.started * 1000 + offset).toISOString());
}

function duration(ms) {
  if (ms === null) return "";
  if (ms < 1000) return `${ms.toFixed(ms < 100 ? 1 : 0)} ms`;
  if (ms < 120e3) return `${(ms / 1e3).toFixed(1)} s`;
  return ms < 7200e3 ? `${(ms / 60e3).toFixed(1)} min` : `${(ms / 3600e3).toFixed(1)} h`;
}

function toneOfStatus(status) {
  if (["success", "completed", "made"].includes(status)) return "good";
  return ["stopped", "cancelled", "unfinished", "may have happened"].includes(status) ? "warn" : "bad";
}

/** The labels beside a call, as pairs of a tone and a text. */
function labelsOf(call) {
  // A refusal has its sentence. A person's decision is always shown whole, with roles and time.
  const shown = call.facts.filter((it) => !["plain", "bad"].includes(it.tone));
  const textOf = (fact) => (fact.detail.endsWith(" UTC") ? spaced(fact.gist, fact.detail) : fact.gist);
  const distinct = new Map(shown.map((fact) => [textOf(fact), fact.tone]));
  return [
    call.status !== "completed" && [toneOfStatus(call.status), call.status],
    call.kind === "parallel" && ["", counted(call.children.length, "call")],
    ...[...distinct].map(([text, tone]) => [tone, text]),
    isUnconfined(call) && ["", "not confined"],
  ].filter(Boolean);
}
