// The frame of both pages: warnings, the heading, the plain sentences, and printing.

function toggleTheme() {
  const root = document.documentElement;
  const scheme = getComputedStyle(root).colorScheme;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  root.style.colorScheme = scheme === "dark" || (scheme !== "light" && prefersDark) ? "light" : "dark";
}

function warningBox(heading) {
  const box = el(".warnings", el("strong", heading), el("ul", data.warnings.map((it) => el("li", it))));
  return withAttributes(box, { role: "alert", tabindex: 0 });
}

function overview() {
  const topics = data.overview.map(([title, sentences]) => [
    el("dt", title),
    el("dd", sentences.map(([tone, text]) => el(`p.sentence.${tone}`, text))),
  ]);
  return withAttributes(el("section.card.overview", el("dl", topics)), { "aria-label": "In short" });
}

const details = withAttributes(el("aside.card"), { "aria-label": "Details", tabindex: 0 });

function showDetails(...children) {
  details.replaceChildren(el("", ...children));
  details.scrollTop = 0;
}

/** On a narrow screen the details are below the list, where a tap would seem to do nothing. */
function bringDetailsIntoSight() {
  if (matchMedia("(max-width: 980px)").matches) details.scrollIntoView({ block: "nearest" });
}

let isPrinting = false;

/** `redraw` leaves nothing out while `isPrinting`. Browsers announce printing in two ways. */
function whenPrinting(redraw) {
  function set(value) {
    if (value === isPrinting) return;
    isPrinting = value;
    redraw();
  }
  const media = matchMedia("print");
  media.addEventListener("change", () => set(media.matches));
  addEventListener("beforeprint", () => set(true));
  addEventListener("afterprint", () => set(false));
  set(media.matches);
}

function layOut({ eyebrow, title, badge, subtitle, warningHeading, view, after, footer }) {
  document.title = `${title} · ${eyebrow}`;
  const theme = button("control.push.screen-only", "Light / dark", toggleTheme);
  document.body.append(el(
    ".page",
    data.warnings.length && warningBox(warningHeading),
    el("header", el(".across", el(".eyebrow", eyebrow), theme), el(".across", el("h1", title), badge), el("p.faint", subtitle)),
    el("main", overview(), el(".columns", view, details), after),
    el("footer", footer),
  ));
}
