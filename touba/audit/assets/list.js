// A table or a tree, drawn a page at a time so that a run of any length stays quick.

const ROWS_PER_PAGE = 200;

class PagedList {
  /**
   * `draw(row)` gives a row's element, and `onSelect(row)` follows a click or an arrow key.
   * `head` is drawn above the rows, and `onKey(event, row)` takes the keys that the list does not.
   */
  constructor({ role, label, head, draw, onSelect, onKey = () => {} }) {
    Object.assign(this, { head, drawRow: draw, onSelect, onKey, rows: [], first: 0, selected: null });
    this.body = withAttributes(el(".rows"), { role, "aria-label": label });
    this.body.onkeydown = (event) => this.moveByKey(event);
    this.pager = el(".across.pager.screen-only");
    this.node = el("", this.body, this.pager);
  }

  setRows(rows, { keepPlace = false } = {}) {
    this.rows = rows;
    if (!keepPlace || this.first >= rows.length) this.first = 0;
    this.draw();
  }

  draw() {
    const page = isPrinting ? this.rows : this.rows.slice(this.first, this.first + ROWS_PER_PAGE);
    const tabStop = page.includes(this.selected) ? this.selected : page[0];
    const drawn = document.createDocumentFragment();
    this.nodes = new Map();
    for (const row of page) {
      const state = { "aria-selected": row === this.selected, tabindex: row === tabStop ? 0 : -1 };
      const node = withAttributes(this.drawRow(row), state);
      node.onclick = () => {
        this.select(row);
        bringDetailsIntoSight();
      };
      this.nodes.set(row, drawn.appendChild(node));
    }
    this.body.replaceChildren(this.head, drawn);
    this.pager.replaceChildren(...this.pagerParts());
    this.pager.classList.toggle("screen-only", page.length > 0);
  }

  pagerParts() {
    const count = this.rows.length;
    if (!count) return [el(".empty", "Nothing to show here.")];
    if (count <= ROWS_PER_PAGE) return [];
    const end = Math.min(count, this.first + ROWS_PER_PAGE);
    const turn = (label, to, disabled) =>
      Object.assign(button("control", label, () => this.select(this.rows[to])), { disabled });
    return [
      el("span.faint", `${number(this.first + 1)} to ${number(end)} of ${number(count)}`),
      el("span.push"),
      turn("First", 0, !this.first),
      turn("Previous", this.first - ROWS_PER_PAGE, !this.first),
      turn("Next", end, end === count),
      turn("Last", count - 1, end === count),
    ];
  }

  select(row) {
    const at = this.rows.indexOf(row);
    this.selected = row;
    this.first = at - (at % ROWS_PER_PAGE);
    this.draw();
    this.nodes.get(row).focus();
    this.onSelect(row);
  }

  moveByKey(event) {
    const row = [...this.nodes].find(([, node]) => node === event.target)?.[0];
    if (!row) return;
    const [at, last] = [this.rows.indexOf(row), this.rows.length - 1];
    const moves = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20, Home: -at, End: last, Enter: 0, " ": 0 };
    if (!Object.hasOwn(moves, event.key)) return this.onKey(event, row);
    event.preventDefault();
    this.select(this.rows[Math.max(0, Math.min(last, at + moves[event.key]))]);
  }
}

/** `columns` maps each heading to the function that gives its cell. */
function table({ label, spec, columns, toneOf = () => "", onSelect }) {
  const headings = Object.keys(columns);
  const rowOf = (classes, cells) => withAttributes(el(`.${classes}.${spec}`, cells), { role: "row" });
  const heading = (text) => withAttributes(el("", text), { role: "columnheader" });
  // On a narrow screen the cells are stacked, and each shows its own heading.
  const cell = (row, name) =>
    withAttributes(el(".cell", el("", columns[name](row))), { role: "gridcell", "data-heading": name });
  const draw = (row) => rowOf(`row.${toneOf(row)}`, headings.map((name) => cell(row, name)));
  return new PagedList({ role: "grid", label, head: rowOf("head", headings.map(heading)), draw, onSelect });
}
