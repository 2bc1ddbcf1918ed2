// Which calls, accesses and refusals the search box and the menus let through.

const byAccess = (access) => ({ access, call: (call) => call.accesses.some(access) });
const byCall = (call) => ({ call, access: (access) => call(access.call) });

const isRefused = (call) => call.refusals.length > 0;

const FILTERS = {
  "All calls": byCall(() => true),
  "Refused": { call: isRefused, access: (it) => it.outcome === "refused" },
  "Failed or refused": {
    call: (call) => isRefused(call) || ["failed", "refused"].includes(call.status),
    access: (it) => ["failed", "refused"].includes(it.outcome),
  },
  "Memory reads": byAccess((it) => it.mode === "read"),
  "Memory writes": byAccess((it) => it.mode !== "read"),
  "Writes in doubt": byAccess(isInDoubt),
  "Doubtful evidence": byAccess((it) => it.evidence.some(isDoubtful)),
  "Untrusted data": byCall((call) => call.facts.some((it) => it.tone === "untrusted")),
  "Not confined": byCall(isUnconfined),
  "Lock waits": byCall((call) => hasEvent(call, "memory_lock_waited")),
  "Model calls": byCall((call) => call.kind === "model"),
  "People": byCall((call) => call.kind === "approval" || call.kind === "question"),
};

const wordsCache = new WeakMap();

/** All that the page may show of an item, in lower case. `parts` is called at most once. */
function wordsOf(item, parts) {
  if (!wordsCache.has(item)) wordsCache.set(item, parts().flat(2).join(" ").toLowerCase());
  return wordsCache.get(item);
}

const accessWords = (it) => wordsOf(it, () => [
  it.memory, memoryName(it), it.partition, it.mode, it.outcome, it.call.ref, it.call.source,
  it.sources.length ? it.sources : "none reported", it.evidence, it.digests,
]);

const eventWords = (event) => wordsOf(event, () => [
  event.kind, inWords(event.kind), Object.entries(event.values).map(([key, it]) => [inWords(key), it]),
]);

const callWords = (call) => wordsOf(call, () => [
  call.kind, call.ref, call.source, call.status, call.code, duration(call.took),
  labelsOf(call).map(([, text]) => text),
  call.facts.map((it) => [it.gist, it.detail]),
  call.refusals.map((it) => it.explanation),
  call.accesses.map((it) => it.outcome),
]);

const mentions = (call, word) =>
  callWords(call).includes(word) || call.events.some((it) => eventWords(it).includes(word));

/** The tests for one choice of words, kind of call and memory. */
function filterFor(words, kind, memory) {
  const filter = FILTERS[kind];
  const inMemory = (access) => !memory || access.memory === memory;
  // A word that one of a call's rows shows picks that row. Any other picks the whole call.
  const describes = (access, word) => {
    const rows = access.call.accesses.filter((it) => accessWords(it).includes(word));
    return rows.length ? rows.includes(access) : mentions(access.call, word);
  };
  return {
    call: (call) => filter.call(call)
      && (!memory || call.accesses.some(inMemory))
      && words.every((word) => mentions(call, word)),
    access: (it) => filter.access(it) && inMemory(it) && words.every((word) => describes(it, word)),
  };
}

function markMatches(filter) {
  for (const call of calls) call.leadsToMatch = call.matches = filter.call(call);
  for (let at = calls.length - 1; at > 0; at--) calls[at].parent.leadsToMatch ||= calls[at].leadsToMatch;
}
