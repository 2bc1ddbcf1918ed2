// The graph: origins before the fact, and its impact after.

// In pixels. Labels wrap, so the nodes are as tall as the one with the most labels needs.
const NODE = { width: 320, padding: 26, bareHeight: 52, labelLine: 22, labelPadding: 21, letter: 7 };
const MOST_LABELS = 6;
const GAP = { across: 16, along: 28 };
const MARGIN = 14;
const MOST_COLUMNS = 3;
const LEAST_ZOOM = 0.75;
const PAPER = { width: 680, height: 900 };
const DRAWN_AT_FIRST = 150;

/** The nearest `limit` of the wanted steps, with the steps that lead to them. */
function withLeadingSteps(side, wanted, limit) {
  const kept = new Set(side.filter((step) => wanted.has(step)).slice(0, limit));
  for (const step of kept) if (nearerOf(step) !== fact) kept.add(nearerOf(step));
  return side.filter((step) => kept.has(step));
}

/** Give each step a column and a row, centred on the fact, with room for all that hangs from it. */
function arrange(drawn, direction) {
  const spots = new Map([fact, ...drawn].map((step) => [step, { width: 0, used: 0 }]));
  for (const step of drawn.toReversed()) {
    spots.get(step).width ||= 1;
    spots.get(nearerOf(step)).width += spots.get(step).width;
  }
  Object.assign(spots.get(fact), { column: 0, row: 0 });
  for (const step of drawn) {
    const [spot, nearer] = [spots.get(step), spots.get(nearerOf(step))];
    spot.column = nearer.column - nearer.width / 2 + nearer.used + spot.width / 2;
    spot.row = nearer.row + direction;
    nearer.used += spot.width;
  }
  return spots;
}

function nodeLabels(step) {
  const labels = step === fact ? [] : labelsOf(step);
  const left = labels.length - MOST_LABELS;
  return left > 0 ? [...labels.slice(0, MOST_LABELS), ["", `and ${number(left)} more`]] : labels;
}

/** An estimate, since a graph in a hidden tab cannot be measured and may still be printed. */
function heightOf(step) {
  let [lines, used] = [1, 0];
  for (const [, text] of nodeLabels(step)) {
    const width = NODE.labelPadding + NODE.letter * text.length;
    if (used && used + width > NODE.width - NODE.padding) [lines, used] = [lines + 1, 0];
    used += width;
  }
  return NODE.bareHeight + NODE.labelLine * lines;
}

/** Turn columns and rows into pixels. */
function measure(spots) {
  const extent = (pick, key) => [...spots.values()].reduce((most, spot) => pick(most, spot[key]), 0);
  const [firstColumn, firstRow] = [extent(Math.min, "column"), extent(Math.min, "row")];
  const nodeHeight = [...spots.keys()].reduce((most, step) => Math.max(most, heightOf(step)), 0);
  // A chain reads best downward, and a wide fan as a column of branches.
  const flow = extent(Math.max, "column") - firstColumn < MOST_COLUMNS
    ? { breadth: NODE.width, length: nodeHeight, mirror: false }
    : { breadth: nodeHeight, length: NODE.width, mirror: true };
  for (const spot of spots.values()) {
    spot.across = MARGIN + (spot.column - firstColumn) * (flow.breadth + GAP.across);
    spot.along = MARGIN + (spot.row - firstRow) * (flow.length + GAP.along);
    [spot.x, spot.y] = flow.mirror ? [spot.along, spot.across] : [spot.across, spot.along];
  }
  const width = extent(Math.max, "x") + NODE.width + MARGIN;
  return { flow, nodeHeight, width, height: extent(Math.max, "y") + nodeHeight + MARGIN };
}

const svg = (name, attributes) =>
  withAttributes(document.createElementNS("http://www.w3.org/2000/svg", name), attributes);

/** An arrow that runs downward, or, mirrored on the diagonal, rightward. */
function arrow(from, to, isStored, { breadth, length, mirror }) {
  const [x1, y1] = [from.across + breadth / 2, from.along + length];
  const [x2, y2] = [to.across + breadth / 2, to.along - 1];
  const bend = (y1 + y2) / 2 - 3;
  const turn = Math.sign(x2 - x1) * 6;
  const line = `M${x1} ${y1}V${bend - 6}q0 6 ${turn} 6H${x2 - turn}q${turn} 0 ${turn} 6V${y2}`;
  const head = `M${x2 - 4} ${y2 - 6}l4 6l4 -6`;
  const transform = mirror ? "matrix(0 1 1 0 0 0)" : "scale(1)";
  return [
    svg("path", { d: line, transform, class: isStored ? "stored dashed" : "" }),
    svg("path", { d: head, transform, class: isStored ? "stored" : "" }),
  ];
}

function nodeContent(step) {
  if (step === fact) return [el("b", "The fact"), el("p.mono", data.digest)];
  return [
    el(".across", kindLabel(step.kind), el("b.clip", titleOf(step))),
    el(".across.labels", tags(nodeLabels(step))),
    el("p.faint.clip", runText(step)),
  ];
}

class Graph {
  constructor(onSelect) {
    Object.assign(this, { onSelect, limit: DRAWN_AT_FIRST, selected: fact, nodes: new Map() });
    this.canvas = el(".canvas");
    this.more = button("control.screen-only", "Draw more", () => {
      this.limit *= 2;
      this.draw(this.wanted);
    });
    this.left = el("span.faint");
    const keys = el(".push", el("span.key", "within a run"), el("span.key.stored", "through a memory"));
    this.node = el("", el(".across.legend", this.left, this.more, keys), this.canvas);
  }

  /** `wanted` is the set of steps that match the search. */
  draw(wanted) {
    this.wanted = wanted;
    const [origins, impact] = [data.origins, data.impact].map((it) => withLeadingSteps(it, wanted, this.limit));
    const spots = new Map([...arrange(origins, -1), ...arrange(impact, 1)]);
    const { flow, nodeHeight, width, height } = measure(spots);
    const arrows = svg("svg", { "aria-hidden": true });
    const link = (from, to, step) => arrows.append(...arrow(spots.get(from), spots.get(to), step.through, flow));
    for (const step of origins) link(step, nearerOf(step), step);
    for (const step of impact) link(nearerOf(step), step, step);
    const inReadingOrder = [...origins.toReversed(), fact, ...impact];
    this.nodes = new Map(inReadingOrder.map((step) => [step, this.drawNode(step, spots.get(step))]));
    const zoom = Math.max(LEAST_ZOOM, Math.min(1, this.canvas.clientWidth / width));
    this.canvas.replaceChildren(withStyle(el(".graph", arrows, [...this.nodes.values()]), {
      "width": `${width}px`,
      "height": `${height}px`,
      "--node-width": `${NODE.width}px`,
      "--node-height": `${nodeHeight}px`,
      "--screen-zoom": zoom,
      "--paper-zoom": Math.min(1, PAPER.width / width, Math.max(0.5, PAPER.height / height)),
    }));
    this.mark(this.selected);
    this.countLeftOut(spots);
    const isNarrowed = wanted.size < steps.length;
    this.centre(spots.get((isNarrowed && inReadingOrder.find((it) => wanted.has(it))) || fact), zoom);
  }

  drawNode(step, { x, y }) {
    const kind = step === fact ? "fact" : this.wanted.has(step) ? "" : "context";
    const node = button(`node.card.${kind}`, nodeContent(step), () => {
      this.onSelect(step);
      bringDetailsIntoSight();
    });
    return withStyle(node, { left: `${x}px`, top: `${y}px` });
  }

  mark(selected) {
    this.selected = selected;
    for (const [step, node] of this.nodes) node.ariaCurrent = step === selected;
  }

  countLeftOut(spots) {
    const left = [...this.wanted].filter((it) => it.side !== "refused" && !spots.has(it)).length;
    this.left.textContent = left ? `${number(left)} not drawn, but listed under Steps` : "";
    this.more.hidden = !left;
  }

  centre({ x, y }, zoom) {
    this.canvas.scrollTo(
      (x + NODE.width / 2) * zoom - this.canvas.clientWidth / 2,
      (y + NODE.bareHeight / 2) * zoom - this.canvas.clientHeight / 2,
    );
  }
}
