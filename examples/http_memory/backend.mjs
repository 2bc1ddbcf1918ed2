// A wiki held in memory, standing in for your own service. It knows nothing of Touba.
import { createHash, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const pages = new Map();
const digest = (text) => createHash("sha256").update(text).digest();
const expected = digest(`Bearer ${process.env.WIKI_TOKEN}`);

async function answer(request) {
  if (!timingSafeEqual(digest(request.headers.authorization ?? ""), expected)) return [401];
  const lines = request.method === "PUT" ? await json(request) : null;
  const page = pages.get(request.url) ?? { revision: 0, lines: [] };
  if (request.method === "GET") return [200, page];
  if (!Array.isArray(lines)) return [400];
  if (request.headers["if-match"] !== `"${page.revision}"`) return [412];
  pages.set(request.url, { revision: page.revision + 1, lines });
  return [200, pages.get(request.url)];
}

const server = createServer(async (request, response) => {
  const [status, body = {}] = await answer(request).catch(() => [400]);
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));

// It lives only as long as whoever started it keeps its stdin open.
process.stdin.on("end", () => process.exit()).resume();
