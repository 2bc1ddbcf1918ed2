// The three views of a run: the tree of calls, the memory accesses and the refusals.

const MOST_INDENTS = 12;
const MOST_LINES_IN_A_CELL = 4;

function bar(classes, start, took) {
  const percent = (ms) => Math.max(0, Math.min(100, (100 * ms) / (root.took || 1)));
  const left = percent(start);
  return withStyle(el(`.bar.${classes}`), {
    left: `min(${left}%, 100% - 3px)`,
    width: `${percent(start + took) - left}%`,
  });
}

function track(call) {
  if (call.start === null) return el(".track");
  const ownTone = TONED_KINDS.includes(call.kind) ? call.kind : "";
  const tone = call.status === "completed" ? ownTone : toneOfStatus(call.status);
  const whole = bar(`${tone}.${call.children.length ? "enclosing" : ""}`, call.start, call.took ?? root.took);
  const waits = call.events.map(({ kind, values }, at) => {
    const waited = kind === "memory_lock_waited" && Number(values.waited_ms);
    return waited && bar("wait", call.times[at] - waited, waited);
  });
  return el(".track", whole, waits);
}

const explanations = (call) => call.refusals.map((it) => el("p.sentence.bad", it.explanation));

class CallTree {
  constructor(onSelect) {
    const ticks = [0, 0.5, 1].map((part) => el("span", root.took && part ? duration(part * root.took) : "0"));
    const head = el(".head.timeline", el("", "Call"), el(".axis", ticks), el(".took", "Took"));
    this.list = new PagedList({
      role: "tree",
      label: "Calls",
      head: withAttributes(head, { "aria-hidden": true }),
      draw: (call) => this.draw(call),
      onKey: (event, call) => this.foldByKey(event, call),
      onSelect,
    });
    this.folded = new Set();
  }

  isOpen(call) {
    return isPrinting || !this.folded.has(call);
  }

  refresh(options) {
    const rows = [];
    for (const pending = [root]; pending.length; ) {
      const call = pending.pop();
      if (!call.leadsToMatch) continue;
      rows.push(call);
      if (this.isOpen(call)) for (const child of call.children.toReversed()) pending.push(child);
    }
    this.list.setRows(rows, options);
  }

  draw(call) {
    const title = el(".across", kindLabel(call.kind), el("b", call.name), tags(labelsOf(call)));
    const label = el(".call", this.foldButton(call), el("", title, explanations(call)));
    withStyle(label, { "--depth": Math.min(call.depth, MOST_INDENTS) });
    const row = el(`.row.timeline.${call.matches ? "" : "context"}`, label, track(call), el(".took", duration(call.took)));
    return withAttributes(row, {
      role: "treeitem",
      "aria-level": call.depth + 1,
      "aria-posinset": call.place + 1,
      "aria-setsize": call.parent?.children.length ?? 1,
      "aria-expanded": call.children.length ? this.isOpen(call) : undefined,
    });
  }

  foldButton(call) {
    if (!call.children.length) return el("span.fold");
    const toggle = button("fold", "", (event) => {
      event.stopPropagation();
      this.setOpen(call, !this.isOpen(call));
    });
    return Object.assign(toggle, { tabIndex: -1, ariaLabel: this.isOpen(call) ? "Fold" : "Unfold" });
  }

  setOpen(call, isOpen) {
    if (isOpen) this.folded.delete(call);
    else this.folded.add(call);
    this.refresh();
    this.list.select(call);
  }

  foldByKey(event, call) {
    if (!["ArrowLeft", "ArrowRight"].includes(event.key)) return;
    event.preventDefault();
    const inward = event.key === "ArrowRight";
    if (call.children.length && this.isOpen(call) !== inward) return this.setOpen(call, inward);
    const next = inward ? call.children.find((it) => it.leadsToMatch) : call.parent;
    if (next) this.list.select(next);
  }

  reveal(call) {
    for (let above = call.parent; above; above = above.parent) this.folded.delete(above);
    this.refresh();
    this.list.select(call);
  }
}

function linesOf(spec, texts) {
  const shown = isPrinting ? texts : texts.slice(0, MOST_LINES_IN_A_CELL);
  const left = texts.length - shown.length;
  return [...shown.map((it) => el(spec, it)), left && el(".faint", `and ${number(left)} more in the details`)];
}

const accessTable = (onSelect) => table({
  label: "Memory accesses",
  spec: "accesses",
  onSelect: (it) => onSelect(it.call),
  toneOf: (it) => (isInDoubt(it) ? "in-doubt" : ""),
  columns: {
    "Memory": (it) => [el("b", memoryName(it)), it.partition && el(".faint", `for ${it.partition}`)],
    "Access": (it) => [tag("memory", it.mode), el("", it.call.name)],
    "Outcome": (it) => tag(toneOfStatus(it.outcome), it.outcome),
    "Reported source": (it) => [
      it.sources.length ? linesOf("", it.sources) : el(".faint", "none reported"),
      it.evidence.map((evidence) => tag(isDoubtful(evidence) ? "warn" : "", evidence)),
    ],
    "Digest": (it) => (it.digests.length ? linesOf(".mono", it.digests) : el(".faint", "none")),
  },
});

const refusalTable = (onSelect) => table({
  label: "Refusals",
  spec: "refusals",
  onSelect: (it) => onSelect(it.call),
  columns: {
    "What happened": (it) => it.explanation,
    "Code": (it) => tag("bad", it.code),
    "Where and when": (it) => [el(".mono", it.call.source), el(".faint", timeAt(it.call.start))],
  },
});
