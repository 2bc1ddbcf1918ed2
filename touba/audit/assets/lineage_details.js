// Everything about one step, the table of all steps, and the digests to revoke.

const contentLine = (it) => el("", el(".toned.memory", it.what), el(".mono", it.digest));
const sourceFields = (source) => fields(Object.entries(source).map(([key, value]) => [inWords(key), value]));

const sentencesOf = (step) => [
  step.refusal && el("p.sentence.bad", step.refusal),
  ...step.decisions.map((it) => el("p.sentence", it)),
];

function stepDetails(step) {
  if (step === fact) {
    return [
      el(".eyebrow", "The fact"),
      el("p.mono", data.digest),
      el("section", el("p.faint", "A trace holds only this digest, and never the text. Select a step for its details.")),
    ];
  }
  const [contents, sources] = [contentsOf(step), step.reported_sources];
  return [
    el(".eyebrow", step.kind),
    el("h2", titleOf(step)),
    sentencesOf(step),
    el("section", fields(stepFields(step))),
    contents.length && section("Texts", firstOf(contents, contentLine)),
    sources.length && section("Reported sources", firstOf(sources, sourceFields)),
  ];
}

function linkText(step) {
  if (step.side === "refused") return "";
  const nearer = nearerOf(step) === fact ? "the fact" : nearerOf(step).id;
  return step.side === "origins" ? `led to ${nearer}` : `followed from ${nearer}`;
}

const stepTable = (onSelect) => table({
  label: "Steps",
  spec: "steps",
  onSelect,
  columns: {
    "Step": (it) => [el("b", it.id), el(".faint", linkText(it))],
    "Call": (it) => [el(".across", kindLabel(it.kind), el("b", titleOf(it)), tags(labelsOf(it))), sentencesOf(it)],
    "Run": (it) => [el("", runText(it)), el(".faint", dotted(clockTime(it.started_at), it.source, it.trace))],
    "Texts": (it) => [
      isPrinting ? contentsOf(it).map(contentLine) : firstOf(contentsOf(it), contentLine),
      it.reported_sources.map((source) => el(".faint", spaced("reported source", source.source_kind, source.source_ref))),
    ],
  },
});

function revocation() {
  const digests = withAttributes(el("pre.mono", data.revoke), { tabindex: 0 });
  return el(
    "section.card.revoke",
    el("h2", "To revoke it and all that may derive from it"),
    el("p.faint", `Add this to the "integrity" of ${data.memories.join(", ")}. A harmless text is listed too if the fact led to it.`),
    digests,
    copyButton(digests),
  );
}
