// The page of one run.

const EVERYTHING = filterFor([], "All calls", "");

function applyFilters(options) {
  const filter = isPrinting ? EVERYTHING : filterFor(searchWords(search), kindMenu.value, memoryMenu.value);
  markMatches(filter);
  tree.refresh(options);
  accessList.setRows(accesses.filter(filter.access), options);
  refusalList.setRows(refusals.filter((it) => it.call.matches), options);
}

function refilter() {
  tree.folded.clear(); // A match must not hide in a folded row.
  applyFilters();
}

function reveal(call) {
  if (!call.leadsToMatch) {
    search.value = "";
    kindMenu.selectedIndex = memoryMenu.selectedIndex = 0;
    refilter();
  }
  tabs.show("Timeline");
  tree.reveal(call);
}

const select = (call) => showDetails(callDetails(call, reveal));

const memories = [...new Set(accesses.map((it) => it.memory).filter(Boolean))].sort();
const search = searchBox(refilter);
const kindMenu = menu("Calls to show", Object.keys(FILTERS).map((it) => [it, it]), refilter);
const memoryMenu = menu("Memory", [["", "All memories"], ...memories.map((it) => [it, nameOf(it)])], refilter);
const tree = new CallTree(select);
const accessList = accessTable(select);
const refusalList = refusalTable(select);
const tabs = new Tabs({ Timeline: tree.list.node, Memory: accessList.node, Refusals: refusalList.node });
const toolbar = el(".toolbar.across.screen-only", tabs.bar, el("span.push"), search, kindMenu, memoryMenu);
const printed = el(".printed.print-only");

layOut({
  eyebrow: "Touba trace",
  title: root.name || "A run that did not start",
  badge: tag(toneOfStatus(data.status), dotted(data.status, data.reason !== "completed" && data.reason)),
  subtitle: dotted(data.run.run_id, duration(root.took), counted(data.events, "event")),
  warningHeading: "Warning: this page may not show the whole run as it happened.",
  view: el(".card.view", toolbar, tabs.panels, printed),
  footer: "Provenance is evidence that handlers reported or the runtime observed. It does not say that a fact is true.",
});
refilter();
select(root);
whenPrinting(() => {
  applyFilters({ keepPlace: true });
  printed.replaceChildren(el("", isPrinting && printedDetails()));
});
