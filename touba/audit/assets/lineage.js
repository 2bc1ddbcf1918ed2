
// The lineage page. Time runs downward: origins above the fact, and its impact below.

const NODE = { width: 340, height: 62, gapX: 24, gapY: 30, margin: 20 };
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

function arrow(from, to, stored) {
  const [x1, y1] = [from.x + NODE.width / 2, from.y + NODE.height];
  const [x2, y2] = [to.x + NODE.width / 2, to.y - 1];
  const bend = y1 + NODE.gapY / 2 - 3;
  const turn = Math.sign(x2 - x1) * 6;
  const line = `M${x1} ${y1}V${bend - 6}q0 6 ${turn} 6H${x2 - turn}q${turn} 0 ${turn} 6V${y2}`;
  return [
    svg("path", { d: line, class: stored ? "stored dashed" : "" }),
    svg("path", { d: `M${x2 - 4} ${y2 - 6}l4 6l4 -6`, class: stored ? "stored" : "" }),
  ];
}

function nodeOf(step) {
  if (step === fact) {
    const title = el(".across", el("b", "The fact"), el("span.faint", "origins above, impact below"));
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
  const [left, top] = [extent(Math.min, "column"), extent(Math.min, "row")];
  for (const spot of spots.values()) {
    spot.x = NODE.margin + (spot.column - left) * (NODE.width + NODE.gapX);
    spot.y = NODE.margin + (spot.row - top) * (NODE.height + NODE.gapY);
  }
  const arrows = svg("svg");
  for (const step of origins.drawn) arrows.append(...arrow(spots.get(step), spots.get(step.nearer), step.through));
  for (const step of impact.drawn) arrows.append(...arrow(spots.get(step.nearer), spots.get(step), step.through));
  const nodes = [...spots].map(([step, { x, y }]) => (step.node = styled(nodeOf(step), { left: `${x}px`, top: `${y}px` })));
  canvas.replaceChildren(styled(el(".graph", arrows, nodes), {
    width: `${extent(Math.max, "x") + NODE.width + NODE.margin}px`,
    height: `${extent(Math.max, "y") + NODE.height + NODE.margin}px`,
  }));
  more.hidden = !(origins.left + impact.left);
  more.textContent = `Draw more (${number(origins.left + impact.left)} not drawn)`;
  selected.node?.classList.add("selected");
  const focus = spots.get((words.length && [...spots.keys()].find((step) => step.matches)) || fact);
  canvas.scrollTo(focus.x + (NODE.width - canvas.clientWidth) / 2, focus.y + (NODE.height - canvas.clientHeight) / 2);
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
    data.refused.length && section("Where a policy refused it, or a text derived from it", firstOf(data.refused, refusedLink)),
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

const search = searchBox("Search tools, runs, people, digests", draw);
const sideMenu = menu("Side", [["both", "Origins and impact"], ["origins", "Origins"], ["impact", "Impact"]], draw);
const more = button("control", "", () => {
  limit *= 2;
  draw();
});
const canvas = el(".canvas");
const details = el("aside.card");
const keys = [el("span.key.push", "fed, within a run"), el("span.key.stored", "through a memory")];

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
