// The steps of a fact's lineage, and the words for them.

const fact = { id: "fact" };
const SIDES = { origins: "origin", impact: "influenced", refused: "refused" };
const steps = Object.keys(SIDES).flatMap((side) => data[side].map((step) => Object.assign(step, { side })));
const stepsById = new Map(steps.map((step) => [step.id, step]));

/** The step that is one nearer to the fact. */
const nearerOf = (step) => stepsById.get(step.via) ?? fact;
const titleOf = (step) => step.model ?? nameOf(step.tool_ref);
const principalText = (principal) => Object.entries(principal ?? {}).map((it) => it.join(" ")).join(", ");
const forWhom = (principal) => principalText(principal) && `for ${principalText(principal)}`;
const runText = (step) => dotted(spaced(nameOf(step.entry_ref), forWhom(step.principal)), step.run_id);

/** Each text that a step read, wrote or was refused, with the words for that. */
function contentsOf(step) {
  const place = (it) => spaced(nameOf(it.memory_ref), it.partition && `for ${it.partition}`);
  const described = (verb, texts) => texts.map((it) => ({ what: `${verb} ${place(it)}`, digest: it.digest }));
  return [
    ...described("read", step.reads),
    ...described(step.write_uncertain ? "may have written" : "wrote", step.writes),
    ...described("refused", step.refused),
  ];
}

/** The labels on a step, as pairs of a tone and a text. */
function labelsOf(step) {
  return [
    step.status !== "completed" && ["bad", step.status],
    ...[...new Set(contentsOf(step).map((it) => it.what))].map((what) => ["memory", what]),
    ...step.approvers.map((person) => ["good", `approved by ${person}`]),
    step.answered_by && ["good", `answered by ${step.answered_by}`],
    ...Object.keys(step.untrusted).map((argument) => ["untrusted", `untrusted ${argument}`]),
  ].filter(Boolean);
}

function stepFields(step) {
  return [
    ["outcome", dotted(step.status, step.code)],
    ["for", principalText(step.principal)],
    ["started", clockTime(step.started_at)],
    ["run", step.run_id],
    ["entry", step.entry_ref],
    ["tool", step.tool_ref],
    ["agent", step.agent_ref],
    ["sandbox", step.confined !== null && (step.confined ? "confined" : "not confined")],
    ["source line", step.source],
    ["trace", step.trace],
    ...Object.entries(step.untrusted).map(([argument, refs]) => [`untrusted ${argument}`, refs.join(", ")]),
  ];
}

function matches(step, words) {
  if (!words.length) return true;
  step.words ??= [
    step.kind, titleOf(step), SIDES[step.side], step.refusal, step.decisions,
    labelsOf(step).map(([, text]) => text),
    stepFields(step).filter(([, value]) => value),
    [...step.reads, ...step.writes, ...step.refused, ...step.reported_sources].map(Object.values),
  ].flat(2).join(" ").toLowerCase();
  return words.every((word) => step.words.includes(word));
}
