// Signing in, and keeping the page in step with the server.

import { Card, Decided, setText } from "./cards.js";
import { parseExactly } from "./text.js";

const REFRESH_MS = 2000;
const ANSWER_MS = 20_000;
const PAGE = 50;
const MOST_SHOWN = 1000;
const UNREACHABLE = "The server is not answering. This page will keep trying.";
const PROBLEMS = {
  TokenRequired: "That token is not valid. It may have been mistyped or withdrawn.",
  TokenRightMissing: "That token is valid, but it is not one for deciding requests.",
  ForeignOrigin: "The server does not know this address as its own. It needs --public-url.",
  HumanApprovalRoleRequired: "You do not have the role that this needs.",
  HumanApprovalSignerConflict: "Someone else must decide this.",
  SecretValueInState: "Your text holds a password or key of this service. Take that out.",
};

const byId = (id) => document.getElementById(id);
const cards = new Map();
const rows = new Map();
let me = null;
let shown = PAGE;
let latestRefresh = 0;

/** Resolves to the status and the body. The status is 0 if the server did not answer. */
async function call(method, path, body) {
  const headers = { "x-touba-inbox": "1", "content-type": "application/json" };
  const signal = AbortSignal.timeout(ANSWER_MS);
  try {
    const answer = await fetch(path, { method, headers, body: JSON.stringify(body), signal });
    return { status: answer.status, body: parseExactly(await answer.text()) };
  } catch {
    return { status: 0, body: {} };
  }
}

function showTrouble(text) {
  byId("trouble").hidden = !text;
  setText(byId("trouble"), text);
}

function showSignIn(problem = "") {
  me = null;
  for (const each of [...cards.values(), ...rows.values()]) each.element.remove();
  cards.clear();
  rows.clear();
  showTrouble("");
  document.title = "Inbox";
  byId("inbox").hidden = byId("person").hidden = true;
  byId("sign-in").hidden = false;
  byId("sign-in-problem").textContent = problem;
  byId("token").focus();
}

async function showInbox(person) {
  me = person.name;
  byId("who").textContent = person.roles.length ? `${me} (${person.roles.join(", ")})` : me;
  await refresh();
  if (me === null) return;
  byId("token").value = "";
  byId("sign-in").hidden = true;
  byId("inbox").hidden = byId("person").hidden = false;
  byId("waiting-title").focus();
  followLink();
}

/** A notice links to its request. */
function followLink() {
  const wanted = new URLSearchParams(location.hash.slice(1)).get("request");
  for (const [id, card] of cards) card.element.classList.toggle("linked", id === wanted);
  cards.get(wanted)?.element.focus();
  const row = rows.get(wanted)?.element;
  if (row && !cards.has(wanted)) {
    row.querySelector("details").open = true;
    row.querySelector("summary").focus();
  }
}

async function refresh() {
  const own = ++latestRefresh;
  // In this order, a request that has just left the first list is already in the second.
  const open = await call("GET", `v1/requests?limit=${shown}`);
  const decided = open.status === 200 ? await call("GET", "v1/requests?status=decided") : open;
  if (own !== latestRefresh || me === null) return;
  if ([401, 403].includes(decided.status)) return showSignIn("You were signed out. Sign in again.");
  showTrouble(decided.status === 200 ? "" : UNREACHABLE);
  if (decided.status !== 200) return;
  showWaiting(open.body, decided.body.requests);
  showDecided(decided.body.requests);
}

function showWaiting(page, decided) {
  const waiting = new Map(page.requests.map((it) => [it.request_id, it]));
  const decisions = new Map(decided.map((it) => [it.request_id, it]));
  for (const [id, request] of waiting) {
    if (!cards.has(id)) {
      cards.set(id, new Card(request, (body) => decide(request, body)));
      byId("waiting").append(cards.get(id).element);
    }
  }
  for (const [id, card] of cards) {
    if (decisions.has(id)) card.close(decisions.get(id), me);
    else if (waiting.has(id)) card.update(waiting.get(id));
    else if (!card.isClosed) card.close(null, me);
  }
  const count = [...waiting.keys()].filter((id) => !decisions.has(id)).length;
  const number = page.next ? `Over ${count}` : count;
  const some = count === 1 ? "1 request is waiting" : `${number} requests are waiting`;
  setText(byId("waiting-title"), count ? some : "Nothing is waiting");
  document.title = count ? `(${count}${page.next ? "+" : ""}) Inbox` : "Inbox";
  byId("nothing").hidden = cards.size > 0;
  byId("more").hidden = !page.next || shown >= MOST_SHOWN;
}

function showDecided(requests) {
  const list = byId("decided");
  const current = new Set(requests.map((it) => it.request_id));
  for (const [id, row] of rows) {
    if (!current.has(id)) {
      row.element.remove();
      rows.delete(id);
    }
  }
  requests.forEach((request, index) => {
    if (!rows.has(request.request_id)) {
      rows.set(request.request_id, new Decided(request));
      list.insertBefore(rows.get(request.request_id).element, list.children[index] ?? null);
    }
    rows.get(request.request_id).update(request, me);
  });
  byId("no-decisions").hidden = requests.length > 0;
}

/** Cards that are done with go while nobody is looking, so that nothing moves under a finger. */
function clearClosedCards() {
  for (const [id, card] of cards) {
    if (card.isClosed) {
      card.element.remove();
      cards.delete(id);
    }
  }
}

async function decide(request, decision) {
  const [run, id] = [request.run_id, request.request_id].map(encodeURIComponent);
  const { status, body } = await call("POST", `v1/runs/${run}/requests/${id}`, decision);
  await refresh();
  const card = cards.get(request.request_id);
  if (!card || status === 200) return;
  const unknown = "The server did not answer. If this is still here in a moment, try again.";
  const refused = `This was not recorded: ${body.message}.`;
  card.problem.textContent = PROBLEMS[body.code] ?? (status >= 400 && status < 500 ? refused : unknown);
}

async function start() {
  const { status, body } = await call("GET", "_touba/session");
  if (status === 200) return showInbox(body);
  if ([401, 403].includes(status)) return showSignIn();
  showTrouble(UNREACHABLE);
  setTimeout(start, REFRESH_MS);
}

async function keepRefreshing() {
  if (me !== null) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

byId("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  const { status, body } = await call("POST", "_touba/session", { token: byId("token").value });
  if (status === 200) await showInbox(body);
  else byId("sign-in-problem").textContent = PROBLEMS[body.code] ?? "The server is not answering. Try again.";
});
byId("sign-out").addEventListener("click", async () => {
  const { status } = await call("DELETE", "_touba/session");
  if (status === 200) showSignIn();
  else showTrouble("The server is not answering, so you are still signed in.");
});
byId("more").addEventListener("click", () => {
  shown = Math.min(shown + PAGE, MOST_SHOWN);
  refresh();
});
addEventListener("hashchange", followLink);
document.addEventListener("visibilitychange", () => {
  if (document.hidden) clearClosedCards();
  else if (me !== null) refresh();
});
start();
keepRefreshing();
