// The graph: origins above the fact, and its impact below. It grows downward, to fit any width.

const MOST_LABELS = 6;
const DRAWN_AT_FIRST = 150;

/** The nearest `limit` of the wanted steps, with the steps that lead to them. */
function withLeadingSteps(side, wanted, limit) {
  const kept = new Set(side.filter((step) => wanted.has(step)).slice(0, limit));
  for (const step of kept) if (nearerOf(step) !== fact) kept.add(nearerOf(step));
  return side.filter((step) => kept.has(step));
}

/** For the fact and each step, the steps that hang from it and the size of all that. */
function treeOf(drawn) {
  const tree = new Map([fact, ...drawn].map((step) => [step, { further: [], size: 1 }]));
  for (const step of drawn) tree.get(nearerOf(step)).further.push(step);
  for (const step of drawn.toReversed()) tree.get(nearerOf(step)).size += tree.get(step).size;
  return tree;
}

/** The step that carries on the line. It is the largest, so the others nest only a little. */
function mainOf(further, tree) {
  const largest = further.reduce((most, it) => (tree.get(it).size > tree.get(most).size ? it : most), further[0]);
  return further.length === 1 || tree.get(largest)?.size > 1 ? largest : null;
}

function nodeLabels(step) {
  const labels = labelsOf(step);
  const left = labels.length - MOST_LABELS;
  return left > 0 ? [...labels.slice(0, MOST_LABELS), ["", `and ${number(left)} more`]] : labels;
}

function nodeContent(step) {
  if (step === fact) return [el("b", "The fact"), el("p.mono", data.digest)];
  return [
    el(".across", kindLabel(step.kind), el("b", titleOf(step)), tags(nodeLabels(step))),
    el("p.faint", runText(step)),
  ];
}

const linkKind = (step) => (step?.through ? "stored" : "");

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
    Object.assign(this, { wanted, nodes: new Map() });
    const side = (name) => {
      const tree = treeOf(withLeadingSteps(data[name], wanted, this.limit));
      return el(`.${name}`, this.drawBeyond(fact, tree, name === "origins"));
    };
    const middle = this.drawNode(fact);
    this.canvas.replaceChildren(el(".graph", side("origins"), middle, side("impact")));
    this.canvas.scrollTop = middle.offsetTop - this.canvas.clientHeight / 2;
    this.mark(this.selected);
    const left = [...wanted].filter((it) => it.side !== "refused" && !this.nodes.has(it)).length;
    this.left.textContent = left ? `${number(left)} not drawn, but listed under Steps` : "";
    this.more.hidden = !left;
  }

  /** All that hangs from a step, from top to bottom. Influence runs downward on both sides. */
  drawBeyond(start, tree, isAbove) {
    const parts = [];
    for (let step = start; step; ) {
      const { further } = tree.get(step);
      const main = mainOf(further, tree);
      const branches = further.filter((it) => it !== main);
      if (isAbove && further.length) parts.push(el(`.line.arrow.${branches.length ? "" : linkKind(main)}`));
      for (const it of branches) {
        const [own, beyond] = [this.drawNode(it, `forked.${linkKind(it)}`), this.drawBeyond(it, tree, isAbove)];
        const isLast = !main && it === branches.at(-1);
        parts.push(el(`.branch.${isLast ? "last" : ""}`, isAbove ? [beyond, own] : [own, beyond]));
      }
      if (main && (branches.length || !isAbove)) parts.push(el(`.line.${isAbove ? "" : "arrow"}.${linkKind(main)}`));
      if (main) parts.push(this.drawNode(main));
      step = main;
    }
    return isAbove ? parts.reverse() : parts;
  }

  drawNode(step, classes = "") {
    const kind = step === fact ? "fact" : this.wanted.has(step) ? "" : "context";
    const node = button(`node.card.${kind}.${classes}`, nodeContent(step), () => {
      this.onSelect(step);
      bringDetailsIntoSight();
    });
    this.nodes.set(step, node);
    return node;
  }

  mark(selected) {
    this.selected = selected;
    for (const [step, node] of this.nodes) node.ariaCurrent = step === selected;
  }
}
