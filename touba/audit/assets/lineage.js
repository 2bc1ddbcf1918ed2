
// The lineage page. Origins come before the fact, and its impact after.

const NODE = { width: 340, height: 56 };
const GAP = { across: 16, along: 28 };
const MARGIN = 16;
// A chain reads best downward, and a wide fan as a column of branches.
const DOWNWARD = { breadth: NODE.width, length: NODE.height, mirror: false };
const RIGHTWARD = { breadth: NODE.height, length: NODE.width, mirror: true };
const MOST_COLUMNS = 3;
const LEAST_ZOOM = 0.75;
const DRAWN_AT_ONCE = 150;
const MOST_LISTED = 50;

const fact = { id: "fact" };
const steps = [...data.origins, ...data.impact];
const byId = new Map(steps.map((step) => [step.id, step]));
for (const step of steps) step.nearer = byId.get(step.via) ?? fact;

const titleOf = (step) => step.model ?? nameOf(step.tool_ref);
const runsOf = (side) => counted(new Set(side.map((step) => step.run_id)).size, "run");
const writeVerb = (step) => (step.write_uncertain ? "may have written" : "wrote");

let limit = DRAWN_AT_ONCE;
let selected = fact;

/** The nearest matches of a side, with the steps that lead to them. Nearer steps come first. */
function drawnOf(side, words) {
  for (const step of side) {
    if (words.length) step.words ??= JSON.stringify(Object.values({ ...step, nearer: null })).toLowerCase();
    step.matches = words.every((word) => step.words.includes(word));
  }
  const matches = side.filter((step) => step.matches);
  const kept = new Set(matches.slice(0, limit));
  for (const step of kept) if (step.nearer !== fact) kept.add(step.nearer);
  return { drawn: side.filter((step) => kept.has(step)), left: Math.max(0, matches.length - limit) };
}

/** Give each step a column and a row, centred on the fact, with room for all that hangs from it. */
function place(drawn, direction) {
  const spots = new Map([fact, ...drawn].map((step) => [step, { width: 0, used: 0 }]));
  for (const step of drawn.toReversed()) spots.get(step.nearer).width += spots.get(step).width ||= 1;
  Object.assign(spots.get(fact), { column: 0, row: 0 });
  for (const step of drawn) {
    const [spot, nearer] = [spots.get(step), spots.get(step.nearer)];
    spot.column = nearer.column - nearer.width / 2 + nearer.used + spot.width / 2;
    spot.row = nearer.row + direction;
    nearer.used += spot.width;
  }
  return spots;
}

function svg(name, attributes = {}) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return node;
}

/** An arrow that runs downward, or, mirrored on the diagonal, rightward. */
function arrow(from, to, stored, { breadth, length, mirror }) {
  const [x1, y1] = [from.across + breadth / 2, from.along + length];
  const [x2, y2] = [to.across + breadth / 2, to.along - 1];
  const bend = (y1 + y2) / 2 - 3;
  const turn = Math.sign(x2 - x1) * 6;
  const line = `M${x1} ${y1}V${bend - 6}q0 6 ${turn} 6H${x2 - turn}q${turn} 0 ${turn} 6V${y2}`;
  const head = `M${x2 - 4} ${y2 - 6}l4 6l4 -6`;
  const transform = mirror ? "matrix(0 1 1 0 0 0)" : "scale(1)";
  return [
    svg("path", { d: line, transform, class: stored ? "stored dashed" : "" }),
    svg("path", { d: head, transform, class: stored ? "stored" : "" }),
  ];
}

function nodeOf(step) {
  if (step === fact) {
    const title = el("b", "The fact");
    return button("node.card.fact", [title, el("p.mono.clip", data.digest)], () => select(fact));
  }
  const memoryTag = (verb, [first]) => first && tag("memory", `${verb} ${nameOf(first.memory_ref)}`);
  const title = el(
    ".across",
    el(`span.toned.${toneOfKind(step.kind)}`, step.kind),
    el("b.clip", titleOf(step)),
    step.status !== "completed" && tag("bad", step.status),
    [...step.approvers, step.answered_by].map((person) => person && tag("good", `by ${person}`)),
    memoryTag("read", step.reads),
    memoryTag(writeVerb(step), step.writes),
  );
  const where = el("p.faint.clip", dotted(nameOf(step.entry_ref), nameOf(step.agent_ref), step.run_id));
  return button(`node.card.${step.matches ? "" : "context"}`, [title, where], () => select(step));
}

function draw() {
  const words = searchWords(search);
  const [origins, impact] = ["origins", "impact"].map((side) =>
    drawnOf([side, "both"].includes(sideMenu.value) ? data[side] : [], words));
  const spots = new Map([...place(origins.drawn, -1), ...place(impact.drawn, 1)]);
  const extent = (pick, key) => [...spots.values()].reduce((most, spot) => pick(most, spot[key]), 0);
  const [firstColumn, firstRow] = [extent(Math.min, "column"), extent(Math.min, "row")];
  const flow = extent(Math.max, "column") - firstColumn < MOST_COLUMNS ? DOWNWARD : RIGHTWARD;
  for (const spot of spots.values()) {
    spot.across = MARGIN + (spot.column - firstColumn) * (flow.breadth + GAP.across);
    spot.along = MARGIN + (spot.row - firstRow) * (flow.length + GAP.along);
    [spot.x, spot.y] = flow.mirror ? [spot.along, spot.across] : [spot.across, spot.along];
  }
  const arrows = svg("svg");
  const link = (from, to, step) => arrows.append(...arrow(spots.get(from), spots.get(to), step.through, flow));
  for (const step of origins.drawn) link(step, step.nearer, step);
  for (const step of impact.drawn) link(step.nearer, step, step);
  const nodes = [...spots].map(([step, { x, y }]) => (step.node = styled(nodeOf(step), { left: `${x}px`, top: `${y}px` })));
  const width = extent(Math.max, "x") + NODE.width + MARGIN;
  const height = extent(Math.max, "y") + NODE.height + MARGIN;
  const zoom = Math.max(LEAST_ZOOM, Math.min(1, (canvas.clientWidth - MARGIN) / width));
  canvas.replaceChildren(styled(el(".graph", arrows, nodes), { width: `${width}px`, height: `${height}px`, zoom }));
  more.hidden = !(origins.left + impact.left);
  more.textContent = `Draw more (${number(origins.left + impact.left)} not drawn)`;
  selected.node?.classList.add("selected");
  const focus = spots.get((words.length && [...spots.keys()].find((step) => step.matches)) || fact);
  canvas.scrollTo(
    (focus.x + NODE.width / 2) * zoom - canvas.clientWidth / 2,
    (focus.y + NODE.height / 2) * zoom - canvas.clientHeight / 2,
  );
}

function firstOf(items, draw) {
  const left = items.length - MOST_LISTED;
  return [...items.slice(0, MOST_LISTED).map(draw), left > 0 && el("p.faint", `and ${number(left)} more`)];
}

function records(title, items) {
  const record = (item) => fields(Object.entries(item).map(([key, value]) => [inWords(key), value]));
  return items.length && section(title, firstOf(items, record));
}

function factDetails() {
  const refusedLink = (step) => button("link", dotted(titleOf(step), step.run_id), () => select(step));
  return [
    el(".eyebrow", "The fact"),
    el("p.mono", data.digest),
    data.memories.length
      ? section(
        "To revoke it and all that may derive from it",
        el("p.faint", `Add this to the "integrity" of ${data.memories.join(", ")}:`),
        el("pre", data.revoke),
      )
      : section("Not found", el("p.faint", "No trace shows a read or a write of it.")),
    data.refused.length && section("Refused by an integrity policy", firstOf(data.refused, refusedLink)),
  ];
}

function stepDetails(step) {
  return [
    el(".eyebrow", step.kind),
    el("h2", titleOf(step)),
    el("section", fields([
      ["outcome", dotted(step.status, step.code)], ["run", step.run_id], ["entry", step.entry_ref],
      ["tool", step.tool_ref], ["agent", step.agent_ref], ["approved by", step.approvers.join(", ")],
      ["answered by", step.answered_by], ["started", moment(step.started_at)],
      ["source line", step.source], ["trace", step.trace],
    ])),
    records("Read", step.reads),
    records(step.write_uncertain ? "May have written" : "Wrote", step.writes),
    records("Reported sources", step.reported_sources),
  ];
}

function select(step) {
  selected.node?.classList.remove("selected");
  selected = step;
  step.node?.classList.add("selected");
  details.replaceChildren(el("", step === fact ? factDetails() : stepDetails(step)));
}

const search = searchBox("Search", draw);
const sideMenu = menu("Side", [["both", "Origins and impact"], ["origins", "Origins"], ["impact", "Impact"]], draw);
const more = button("control", "", () => {
  limit *= 2;
  draw();
});
const canvas = el(".canvas");
const details = el("aside.card");
const keys = el(".push", el("span.key", "within a run"), el("span.key.stored", "through a memory"));

layOut({
  eyebrow: "Touba lineage",
  title: `Fact ${data.digest.slice(0, 12)}`,
  subtitle: `Where it came from and what it may have influenced, over ${counted(data.runs, "run")}`,
  tiles: [
    tile("Origins", data.origins.length, `in ${runsOf(data.origins)}`),
    tile("May have influenced", data.impact.length, `in ${runsOf(data.impact)}`, "warn"),
    tile("Digests to revoke", data.memories.length && data.revoked, data.memories.map(nameOf).join(", ") || "none"),
    tile("Refused by policy", data.refused.length, `in ${runsOf(data.refused)}`),
  ],
  view: el(".card.view", el(".toolbar.across", search, sideMenu, more, keys), canvas),
  aside: details,
  footer: "An arrow means “may have influenced”. Each step is drawn once on a side, by its shortest path to the fact.",
});
draw();
select(fact);
