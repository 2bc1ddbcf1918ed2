
// The trace page. Only the rows in sight exist as elements, so a run of any length scrolls.

const ROW_HEIGHT = 30;
const MOST_LISTED = 100;
const MOST_TAGS = 4;
const MOST_INDENTS = 16;
const { texts } = data;

// Unpacking, in the positions that pages.py packs.

const payloads = data.payloads.map(([refusal, kind, ...pairs]) => {
  const values = Object.create(null);
  for (let at = 0; at < pairs.length; at += 2) values[texts[pairs[at]]] = texts[pairs[at + 1]];
  return { refusal, kind: texts[kind], values };
});

const calls = [];
for (const [parentAt, kind, name, ref, source, status, code, start, took, fedBy, events, times] of data.calls) {
  const parent = calls[parentAt];
  const call = {
    kind: texts[kind], name: texts[name], ref: texts[ref], source: texts[source],
    status: texts[status], code: texts[code], start, took, fedBy, times, parent,
    events: events.map((at) => payloads[at]), children: [], depth: parent ? parent.depth + 1 : 0,
  };
  parent?.children.push(call);
  calls.push(call);
}
const [root] = calls;

const refusals = data.refusals.map(([at, ...rest]) => {
  const [code, event, subject, reason, target, source] = rest.map((text) => texts[text]);
  calls[at].hasRefusal = true;
  return { call: calls[at], code: code || inWords(event), subject, reason, target, source };
});

const eventsOf = (call, kind) => call.events.filter((it) => it.kind === kind).map((it) => it.values);
const has = (call, kind) => call.events.some((it) => it.kind === kind);
const distinct = (values) => [...new Set(values.filter(Boolean))];

/** One row for each memory and mode of a call, and one more for each further provenance entry. */
function accessesOf(call) {
  const groups = new Map();
  for (const { kind, values, refusal } of call.events) {
    if (!values.memory_ref || !kind.startsWith("memory_")) continue;
    const mode = values.access ?? values.operation ?? "";
    const key = `${mode === "append" ? "write" : mode} ${values.memory_ref}`;
    if (!groups.has(key)) groups.set(key, [{ call, mode, memory_ref: values.memory_ref }]);
    const rows = groups.get(key);
    if (kind === "memory_provenance_observed" && rows.at(-1).source_kind) {
      rows.push({ call, mode: rows[0].mode, memory_ref: values.memory_ref });
    }
    const row = rows.at(-1);
    for (const name of ["source_kind", "source_ref", "integrity_evidence", "digest"]) row[name] ??= values[name];
    row.refused ||= refusal;
  }
  return [...groups.values()].flat();
}
const accesses = calls.flatMap(accessesOf);

// Filtering.

const FILTERS = {
  "All calls": () => true,
  "Refused": (call) => call.hasRefusal,
  "Failed or refused": (call) => call.hasRefusal || call.status === "failed" || call.status === "refused",
  "Memory reads": (call) => call.events.some((it) => it.values.access === "read"),
  "Memory writes": (call) => call.events.some((it) => ["write", "append"].includes(it.values.access)),
  "Doubtful evidence": (call) => call.events.some((it) => data.doubtful.includes(it.values.integrity_evidence)),
  "Lock waits": (call) => has(call, "memory_lock_waited"),
  "Model calls": (call) => call.kind === "model",
  "People": (call) => call.kind === "approval" || call.kind === "question",
};

function mentions(call, word) {
  call.words ??= [call.kind, call.ref, call.source, call.status, call.code].join(" ").toLowerCase();
  return call.words.includes(word) || call.events.some((event) => {
    event.words ??= [event.kind, ...Object.values(event.values)].join(" ").toLowerCase();
    return event.words.includes(word);
  });
}

function markMatches() {
  const words = searchWords(search);
  const passes = FILTERS[kindMenu.value];
  const memory = memoryMenu.value;
  for (const call of calls) {
    call.matches = passes(call)
      && (!memory || call.events.some((it) => it.values.memory_ref === memory))
      && words.every((word) => mentions(call, word));
    call.leadsToMatch = call.matches;
  }
  for (let at = calls.length - 1; at > 0; at--) calls[at].parent.leadsToMatch ||= calls[at].leadsToMatch;
}

function timelineRows() {
  const rows = [];
  for (const pending = [root]; pending.length; ) {
    const call = pending.pop();
    if (!call.leadsToMatch) continue;
    rows.push({ call });
    if (!call.folded) for (let at = call.children.length - 1; at >= 0; at--) pending.push(call.children[at]);
  }
  return rows;
}

// Drawing the rows.

function duration(ms) {
  if (ms === null || Number.isNaN(ms)) return "";
  if (ms < 1000) return `${ms.toFixed(ms < 100 ? 1 : 0)} ms`;
  if (ms < 120e3) return `${(ms / 1e3).toFixed(1)} s`;
  return ms < 7200e3 ? `${(ms / 60e3).toFixed(1)} min` : `${(ms / 3600e3).toFixed(1)} h`;
}

const TONE_OF_STATUS = new Map([
  ["success", "good"], ["completed", "good"], ["stopped", "warn"], ["cancelled", "warn"], ["unfinished", "warn"],
]);
const toneOfStatus = (status) => TONE_OF_STATUS.get(status) ?? "bad";
const evidenceTag = (evidence) => tag(data.doubtful.includes(evidence) ? "warn" : "", evidence);

function bar(classes, start, took) {
  const percent = (ms) => Math.max(0, Math.min(100, (100 * ms) / (root.took || 1)));
  const left = percent(start);
  return styled(el(`.bar.${classes}`), {
    left: `min(${left}%, 100% - 3px)`,
    width: `${percent(start + took) - left}%`,
  });
}

function track(call) {
  if (call.start === null) return el(".track");
  const tone = call.status === "completed" ? toneOfKind(call.kind) : toneOfStatus(call.status);
  const whole = bar(`${tone}.${call.children.length ? "enclosing" : ""}`, call.start, call.took ?? root.took);
  const waits = call.events.map(({ kind, values }, at) => {
    const waited = kind === "memory_lock_waited" && Number(values.waited_ms);
    return waited && Object.assign(bar("wait", call.times[at] - waited, waited), { title: "Waiting for a lock" });
  });
  return el(".track", whole, waits);
}

function tagsOf(call) {
  const people = ["human_approval_approved", "user_interaction_answered"].flatMap((it) => eventsOf(call, it));
  const evidence = distinct(call.events.map((it) => it.values.integrity_evidence));
  return [
    call.status !== "completed" && tag(toneOfStatus(call.status), call.status),
    call.status === "completed" && call.hasRefusal && tag("bad", "refusal"),
    has(call, "memory_write_uncertain") && tag("warn", "may have written"),
    has(call, "fallback_selected") && tag("warn", "fell back"),
    call.kind === "parallel" && tag("", counted(call.children.length, "call")),
    ...eventsOf(call, "memory_access_authorized").slice(0, MOST_TAGS)
      .map((it) => tag("memory", `${it.access} ${nameOf(it.memory_ref)}`)),
    ...evidence.filter((it) => data.doubtful.includes(it)).map(evidenceTag),
    has(call, "memory_lock_waited") && tag("warn", "lock wait"),
    ...people.slice(0, MOST_TAGS).map((it) => tag("good", it.subject_ref)),
  ];
}

function timelineCells({ call }) {
  const twisty = call.children.length
    ? button("twisty", call.folded ? "▶" : "▼", () => fold(call, !call.folded))
    : el("span.twisty");
  Object.assign(twisty, { tabIndex: -1, ariaLabel: call.folded ? "Unfold" : "Fold" });
  const kind = el(`span.kind.clip.${toneOfKind(call.kind)}`, call.kind);
  const label = el(".across", twisty, kind, el("b.clip", call.name), tagsOf(call));
  styled(label, { paddingLeft: `${14 * Math.min(call.depth, MOST_INDENTS)}px` });
  return [label, track(call), el(".took", duration(call.took))];
}

const VIEWS = {
  timeline: {
    label: "Timeline",
    head: ["Call", el(".axis", [0, 0.5, 1].map((part) => el("span", root.took && part ? duration(part * root.took) : "0"))), el(".took", "Took")],
    rows: timelineRows,
    cells: timelineCells,
  },
  accesses: {
    label: "Memory",
    head: ["Memory", "Access", "Tool", "Reported source", "Evidence", "Digest"],
    rows: () => accesses.filter((it) => it.call.matches && [it.memory_ref, ""].includes(memoryMenu.value)),
    cells: (it) => [
      el(".across", el("span.clip", nameOf(it.memory_ref)), it.refused && tag("bad", "refused")),
      el(".across", tag("memory", it.mode)),
      el(".clip", it.call.name),
      el(".clip", dotted(it.source_kind, it.source_ref) || el("span.faint", "none reported")),
      el(".across", it.integrity_evidence && evidenceTag(it.integrity_evidence)),
      el(".clip.mono.faint", it.digest?.replace(/^sha256:/, "")),
    ],
  },
  refusals: {
    label: "Refusals",
    head: ["Code", "What was refused", "Call", "Source line"],
    rows: () => refusals.filter((it) => it.call.matches),
    cells: (it) => [
      el(".clip.toned.bad", it.code),
      el(".clip", dotted(it.subject, it.reason)),
      el(".clip", nameOf(it.target)),
      el(".clip.mono", it.source),
    ],
  },
};

let view = "timeline";
let rows = [];
let selected = null;

function drawRows() {
  const first = Math.max(0, Math.floor(scroller.scrollTop / ROW_HEIGHT) - 5);
  const last = first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 10;
  const drawn = rows.slice(first, last).map((row) => {
    const classes = `${row.call === selected ? "selected" : ""}.${row.call.matches ? "" : "context"}`;
    return Object.assign(el(`.row.${classes}`, VIEWS[view].cells(row)), { onclick: () => select(row.call) });
  });
  inSight.style.top = `${first * ROW_HEIGHT}px`;
  inSight.replaceChildren(...(rows.length ? drawn : [el(".empty", "Nothing to show here.")]));
}

function show(name) {
  if (name !== view) scroller.scrollTop = 0;
  view = name;
  rows = VIEWS[name].rows();
  panel.className = `card view ${name}`;
  for (const [key, tab] of tabs) tab.ariaSelected = key === name;
  head.replaceChildren(...VIEWS[name].head.map((it) => (it.nodeType ? it : el(".clip", it))));
  spacer.style.height = `${rows.length * ROW_HEIGHT}px`;
  drawRows();
}

function refilter() {
  markMatches();
  scroller.scrollTop = 0;
  show(view);
}

function fold(call, folded) {
  call.folded = folded;
  show(view);
}

// The selected call.

function feedersOf(call) {
  const places = new Set(call.fedBy);
  for (const place of places) if (place < 0) for (const it of data.joins[~place]) places.add(it);
  return [...places].filter((place) => place >= 0).map((place) => calls[place]);
}

/** The first items, with a button that adds the next ones. */
function listed(items, draw, from = 0) {
  const left = items.length - from - MOST_LISTED;
  const more = button("link", `${number(left)} more…`, () => more.replaceWith(...listed(items, draw, from + MOST_LISTED)));
  return [...items.slice(from, from + MOST_LISTED).map(draw), ...(left > 0 ? [more] : [])];
}

const REPEATED_KEYS = ["caller_ref", "agent_ref", "tool_ref", "target_ref", "argument_count", "digest_kind"];

function eventSection(call, [{ kind, values, refusal }, at]) {
  const own = Object.entries(values).filter(([key, value]) =>
    !REPEATED_KEYS.includes(key) || (key === "target_ref" && value !== call.ref));
  const title = el(`span.${refusal || kind === "failure_detected" ? "toned.bad" : ""}`, inWords(kind));
  const summary = el("summary", title, el("span.took", duration(at)));
  const folded = el("details", summary, fields(own.map(([key, value]) => [inWords(key), value])));
  return el("section", Object.assign(folded, { open: !kind.endsWith("_authorized") }));
}

const counterLine = (line) => el("pre.counters", line.split(" ").flatMap((word) => [el("span", word), " "]));

function select(call) {
  selected = call;
  const feeders = feedersOf(call);
  const events = call.events.map((event, at) => [event, call.times[at]])
    .filter(([event]) => !["call_started", "call_completed"].includes(event.kind));
  const opening = call.events[0]?.values ?? {};
  const feederLink = (it) => button("link", dotted(`${it.kind} ${it.name}`, it.source), () => reveal(it));
  details.replaceChildren(el(
    "",
    el(".eyebrow", call.kind),
    el(".across", el("h2.clip", call.name), tag(toneOfStatus(call.status), call === root ? data.status : call.status)),
    el("section", fields([
      ["code", call.status !== "completed" && call.code], ["source line", call.source], ["ref", call.ref],
      ["caller", opening.caller_ref], ["agent", opening.agent_ref], ["took", duration(call.took)],
      ...(call === root ? [["run", data.run.run_id], ["AIR digest", data.run.air_digest]] : []),
    ])),
    call === root && data.counterLines.length && section("Counters", data.counterLines.map(counterLine)),
    feeders.length && section("May have been influenced by", listed(feeders, feederLink)),
    listed(events, (it) => eventSection(call, it)),
  ));
  details.scrollTop = 0;
  drawRows();
}

function scrollToRow(at) {
  const top = at * ROW_HEIGHT;
  scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW_HEIGHT - scroller.clientHeight));
}

function reveal(call) {
  if (!call.leadsToMatch) {
    search.value = "";
    kindMenu.selectedIndex = memoryMenu.selectedIndex = 0;
    markMatches();
  }
  for (let above = call.parent; above; above = above.parent) above.folded = false;
  show("timeline");
  scrollToRow(rows.findIndex((row) => row.call === call));
  select(call);
}

function moveByKey(event) {
  if (selected && ["ArrowLeft", "ArrowRight"].includes(event.key)) fold(selected, event.key === "ArrowLeft");
  if (!["ArrowUp", "ArrowDown"].includes(event.key)) return;
  event.preventDefault();
  const isSelected = (row) => row.call === selected;
  const at = event.key === "ArrowUp" ? rows.findIndex(isSelected) - 1 : rows.findLastIndex(isSelected) + 1;
  if (!rows[at]) return;
  scrollToRow(at);
  select(rows[at].call);
}

// The page.

function tiles() {
  const count = (line, name) => data.counters[line]?.[name] ?? 0;
  const metadata = (name) => count("memory_metadata", name);
  const tokens = count("model_calls", "input_tokens") + count("model_calls", "output_tokens");
  const tools = calls.filter((call) => call.kind === "tool").length;
  const doubtful = data.evidence.some((it) => data.doubtful.includes(it));
  return [
    tile("Tool calls", tools, `${number(count("bindings", "authorized"))} authorized`),
    tile("Memory accesses", count("memory_accesses", "authorized"), `authorized · ${number(count("memory_accesses", "refused"))} refused`),
    tile("Provenance", metadata("provenance_observed"), `observed · ${number(metadata("metadata_refused"))} refused`),
    tile("Integrity", metadata("integrity_observed"), data.evidence.join(", ") || "no evidence", doubtful ? "warn" : ""),
    tile("Model calls", count("model_calls", "total"), counted(tokens, "token")),
    tile("Refusals", refusals.length, refusals[0]?.code ?? "none", "bad"),
  ];
}

const memories = distinct(accesses.map((it) => it.memory_ref)).sort();
const search = searchBox("Search", refilter);
const kindMenu = menu("Calls to show", Object.keys(FILTERS).map((it) => [it, it]), refilter);
const memoryMenu = menu("Memory", [["", "All memories"], ...memories.map((it) => [it, nameOf(it)])], refilter);
const tabs = Object.entries(VIEWS).map(([name, { label }]) =>
  [name, Object.assign(button("tab", label, () => show(name)), { role: "tab" })]);
const tabList = Object.assign(el(".tabs", tabs.map(([, tab]) => tab)), { role: "tablist" });
const head = el(".head");
const spacer = el("");
const inSight = el(".window");
const scroller = Object.assign(el(".rows", spacer, inSight), { tabIndex: 0, onscroll: drawRows, onkeydown: moveByKey });
const panel = el("", el(".toolbar.across", tabList, el("span.push"), search, kindMenu, memoryMenu), head, scroller);
const details = el("aside.card");

layOut({
  eyebrow: "Touba trace",
  title: root.name || "A run that did not start",
  badge: tag(toneOfStatus(data.status), dotted(data.status, data.reason !== "completed" && data.reason)),
  subtitle: dotted(data.run.run_id, moment(data.started), duration(root.took), counted(data.events, "event")),
  tiles: tiles(),
  view: panel,
  aside: details,
  footer: "Provenance is evidence that handlers reported or the runtime observed. It does not say that a fact is true.",
});
refilter();
select(root);
new ResizeObserver(drawRows).observe(scroller);
