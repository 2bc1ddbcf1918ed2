// Serves the tool that its first argument names.
import { ToubaHandlerError, createToolResult, defineTool } from "@touba/sdk";

const MEMORY = "memory:wiki/Pages";

/** The page, or null if a write lost a race. */
async function send(context, title, { headers, ...options } = {}) {
  const { config } = context.resourceBindings.find((it) => it.resource_ref === MEMORY);
  const url = new URL(`/page?${new URLSearchParams({ title })}`, config.endpoint_url);
  const authorization = `Bearer ${context.secrets.WIKI_TOKEN}`;
  const response = await fetch(url, { ...options, headers: { ...headers, authorization } });
  const body = await response.text();
  if (response.status === 412) return null;
  if (!response.ok) throw new ToubaHandlerError(`Http${response.status}`, "the wiki refused");
  return JSON.parse(body);
}

function withProvenance(value, operation, page) {
  const entry = {
    memory_ref: MEMORY,
    operation,
    source_kind: "backend_import",
    source_ref: "source:wiki",
    version_ref: `revision:${page.revision}`,
    integrity_evidence: "handler_reported",
  };
  return createToolResult(value, { memoryMetadata: [entry] });
}

const tools = {
  async ReadPage({ request, context }) {
    const page = await send(context, request.title);
    return withProvenance(page.lines, "read", page);
  },

  // Touba's lock covers one runtime. Against other processes, write only if the revision
  // is still the one that was read. The binding's `timeout_ms` bounds the retries.
  async AppendLine({ request, context }) {
    for (;;) {
      const { revision, lines } = await send(context, request.title);
      const saved = await send(context, request.title, {
        method: "PUT",
        headers: { "if-match": `"${revision}"` },
        body: JSON.stringify([...lines, request.line]),
      });
      if (saved) return withProvenance(saved.revision, "write", saved);
    }
  },
};

const name = process.argv[2];
await defineTool({ toolRef: `tool:wiki/${name}`, run: tools[name] });
