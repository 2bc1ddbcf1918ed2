// The page of one fact.

function select(step) {
  graph.mark(step);
  showDetails(stepDetails(step));
}

function refilter() {
  const words = searchWords(search);
  const isWanted = (step) => [step.side, ""].includes(sideMenu.value) && matches(step, words);
  const wanted = isPrinting ? steps : steps.filter(isWanted);
  graph.draw(new Set(wanted));
  stepList.setRows(wanted);
}

const search = searchBox(refilter);
const sides = [["", "All steps"], ["origins", "Origins"], ["impact", "Impact"], ["refused", "Refused"]];
const sideMenu = menu("Steps to show", sides, refilter);
const graph = new Graph(select);
const stepList = stepTable(select);
const tabs = new Tabs({ Graph: graph.node, Steps: stepList.node });

layOut({
  eyebrow: "Touba lineage",
  title: `Fact ${data.digest.slice(0, 12)}`,
  subtitle: spaced("Where it came from and what it may have influenced, over", counted(data.runs, "run"), forWhom(data.principal)),
  warningHeading: "Warning: this answer may be incomplete.",
  view: el(".card.view", el(".toolbar.across.screen-only", tabs.bar, el("span.push"), search, sideMenu), tabs.panels),
  after: data.memories.length && revocation(),
  footer: "An arrow means “may have influenced”. Each step is drawn once on a side, by its shortest path to the fact.",
});
refilter();
select(fact);
whenPrinting(refilter);
