// One request, while it waits and after it is decided.

import { absolute, element, exactly, fields, inWords, isRecord, listed, relative, value } from "./text.js";

const HOUR_MS = 3_600_000;
const SOURCE_KINDS = {
  tool: "the result of",
  memory: "what is stored in",
};
const RUN_ENDINGS = {
  success: "The work is finished.",
  stopped: "The work stopped there.",
  cancelled: "The work was cancelled.",
  failure: "The work then failed. Tell whoever runs this service.",
  refused: "The work is blocked. Tell whoever runs this service.",
  in_doubt: "It is not known whether a change was made. Tell whoever runs this service.",
  waiting: "The work is waiting for a person.",
};

export function titleOf(request) {
  if (request.kind === "input") return `A question from ${inWords(request.owner_ref)}`;
  return request.tool_ref ? inWords(request.tool_ref) : `Go ahead with ${inWords(request.owner_ref)}`;
}

function forWhom(request) {
  const parts = Object.entries(request.principal).map(([key, name]) => [` for ${inWords(key).toLowerCase()} `, exactly(name)]);
  return parts.flat();
}

function sources(refs) {
  const each = refs.map((ref) => `${SOURCE_KINDS[ref.split(":")[0]] ?? "text sent to"} “${inWords(ref)}”`);
  return listed(each, "disjunction");
}

/** A statement's context may be a map, whose keys are somebody else's text and not the program's names. */
function label(key) {
  return /^[A-Za-z]\w*$/.test(key) ? inWords(key) : key;
}

function details(request) {
  const shown = request.kind === "input" ? request.prompt : request.context;
  const untrusted = Object.entries(request.untrusted ?? {});
  const warnings = new Map(untrusted.map(([name, refs]) => [name, `Untrusted: it may come from ${sources(refs)}.`]));
  if (isRecord(shown) && Object.keys(shown).length) return fields(shown, label, warnings);
  return element("div", { class: "fields" }, element("div", { class: "field whole" }, value(shown)));
}

function reasons(request) {
  const found = request.reasons.map((reason) => `The ${reason.replace(/^.*? is /, (name) => name.replaceAll("_", " "))}.`);
  const names = Object.keys(request.untrusted ?? {}).map((name) => inWords(name).toLowerCase());
  if (names.length) {
    found.push(`The ${listed(names)} may have been chosen by an outsider. Check before you approve.`);
  }
  if (request.untrusted_decision?.length) {
    found.push(`The idea of doing this may come from ${sources(request.untrusted_decision)}, which is untrusted.`);
  }
  if (!found.length) {
    found.push(request.mode === "agent_review" ? "A review by a person was asked for." : "The rules say that a person must agree to this.");
  }
  if (request.roles.length) found.push(`It needs someone with the role ${listed(request.roles)}.`);
  return element("div", {}, element("h4", {}, "Why it is waiting"), element("ul", { class: "reasons" }, found.map((it) => element("li", {}, exactly(it)))));
}

function objection(request) {
  if (request.objection === "HumanApprovalRoleRequired") {
    return `You cannot decide this, since it needs the role ${listed(request.roles)}.`;
  }
  if (request.objection === "HumanApprovalSignerConflict") {
    return "Someone else must decide this, since you started this work or approved an earlier step.";
  }
  return request.objection && "The time to decide this has passed.";
}

function byWhom(request, me) {
  const { decision, decided_by: by } = request.decided;
  if (decision === "expired") return ["Nobody decided in time"];
  return by === me ? [`You ${decision} this`] : [`${inWords(decision)} by `, exactly(by ?? "someone")];
}

function outcome(request) {
  const run = RUN_ENDINGS[request.run_status] ?? "The work is going on.";
  const needsHelp = ["failure", "refused", "in_doubt"].includes(request.run_status);
  const agreed = ["approved", "answered"].includes(request.decided.decision);
  if (request.call === "completed") return { tone: needsHelp ? "warn" : "good", text: `It was done. ${run}` };
  if (request.run_status === "in_doubt") return { tone: "bad", text: run };
  if (request.call === "failed") return { tone: "bad", text: `It was tried, and it failed. ${run}` };
  if (agreed) return { tone: needsHelp ? "bad" : "good", text: run };
  return { tone: "warn", text: request.tool_ref ? `It was not done. ${run}` : run };
}

/** A waiting request. It is built once, so that no refresh loses what was typed or the focus. */
export class Card {
  /** `send` takes a decision's body, and resolves once the page shows what came of it. */
  constructor(request, send) {
    const id = request.request_id;
    this.request = request;
    this.isClosed = false;
    this.deadline = element("p", { class: "deadline" });
    this.origin = element("p", { class: "faint" });
    this.problem = element("p", { class: "problem", role: "alert" });
    this.verdict = element("p", { class: "verdict", role: "status", tabindex: "-1", hidden: "" });
    this.form = this.#form(send);
    this.element = element(
      "article",
      { class: "card", id, "aria-labelledby": `${id}-title`, tabindex: "-1" },
      element(
        "div",
        {},
        element("div", { class: "heading" }, element("h3", { id: `${id}-title` }, titleOf(request), forWhom(request)), this.deadline),
        request.description && element("p", {}, exactly(request.description)),
        this.origin,
      ),
      details(request),
      request.kind === "approval" && reasons(request),
      this.verdict,
      this.form,
    );
    this.update(request);
  }

  update(request) {
    this.request = request;
    const { expires_at: until, initiator } = request;
    const starter = initiator?.startsWith("trigger:") ? `automatically, by “${inWords(initiator)}”` : `by ${initiator}`;
    setText(this.origin, `Asked ${relative(request.created_at)}.${initiator ? ` Started ${starter}.` : ""}`);
    setText(this.deadline, until ? `Expires ${relative(until)} (${absolute(until)})` : "No deadline");
    this.deadline.classList.toggle("bad", Date.parse(until) - Date.now() < HOUR_MS);
    const barred = objection(request);
    this.form.hidden = Boolean(barred);
    this.verdict.hidden = !barred;
    setText(this.verdict, barred || "");
  }

  /** Says in place what became of it, so that the next card does not slide under a finger. */
  close(decided, me) {
    const hadFocus = this.form.contains(document.activeElement);
    const { tone, text } = decided ? outcome(decided) : { tone: "warn", text: "It may have expired, or been decided or withdrawn." };
    const lead = decided ? byWhom(decided, me) : ["This is no longer waiting"];
    const wasFirst = decided?.decided.decided_by && decided.decided.decided_by !== me;
    const fresh = [element("strong", {}, wasFirst && "Someone else decided first. ", lead, ". "), text];
    if (this.verdict.textContent !== fresh[0].textContent + text) this.verdict.replaceChildren(...fresh);
    this.verdict.className = `verdict ${wasFirst ? "warn" : tone}`;
    this.verdict.hidden = false;
    this.isClosed = this.form.hidden = this.deadline.hidden = true;
    if (hadFocus) this.verdict.focus({ preventScroll: true });
  }

  #form(send) {
    const isQuestion = this.request.kind === "input";
    const id = `${this.request.request_id}-text`;
    const text = element("textarea", isQuestion ? { id, rows: 3, required: "" } : { id, rows: 1, maxlength: 4096 });
    const buttons = isQuestion
      ? [element("button", { class: "primary" }, "Send answer")]
      : [element("button", { class: "primary", value: "approve" }, "Approve"), element("button", { value: "reject" }, "Reject")];
    const form = element(
      "form",
      {},
      element("label", { for: id }, isQuestion ? "Your answer" : "Comment (optional)"),
      text,
      this.problem,
      element("div", { class: "actions" }, buttons),
    );
    // `disabled` would drop the keyboard's focus.
    const setBusy = (isBusy) => buttons.forEach((it) => it.setAttribute("aria-disabled", isBusy));
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      if (event.submitter.getAttribute("aria-disabled") === "true") return;
      setBusy(true);
      this.problem.textContent = "";
      const comment = text.value.trim() || undefined;
      await send(isQuestion ? { text: text.value } : { decision: event.submitter.value, comment });
      setBusy(false);
    });
    return form;
  }
}

/** A row of the recent decisions. Opening it shows the values again. */
export class Decided {
  constructor(request) {
    this.who = element("span", { class: "faint" });
    this.outcome = element("span", { class: "outcome" });
    const note = request.comment && fields({ [request.kind === "input" ? "answer" : "comment"]: request.comment });
    this.element = element(
      "li",
      {},
      element(
        "details",
        {},
        element("summary", {}, element("strong", {}, titleOf(request), forWhom(request)), this.who, this.outcome),
        element("div", {}, details(request), note, element("p", { class: "faint" }, "Reference: ", exactly(request.run_id))),
      ),
    );
  }

  update(request, me) {
    const { tone, text } = outcome(request);
    this.element.className = tone;
    this.who.replaceChildren(...byWhom(request, me), ` ${relative(request.decided.decided_at)}`);
    setText(this.outcome, text);
  }
}

/** A screen reader repeats a live text each time that it is set. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}
