"use strict";
// Building blocks. Text from a trace enters the page only as text nodes, through `el`.

const data = JSON.parse(document.getElementById("data").textContent);

/** An element from "tag.class.class", with its children. Absent children are left out. */
function el(spec, ...children) {
  const [name, ...classes] = spec.split(".");
  const node = document.createElement(name || "div");
  node.classList.add(...classes.filter(Boolean));
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, value);
  }
  return node;
}

function withStyle(node, style) {
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  return node;
}

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (ref) => (ref ?? "").slice((ref ?? "").lastIndexOf("/") + 1);
const inWords = (key) => key.replace(/_ref$/, "").replaceAll("_", " ");
const spaced = (...parts) => parts.filter(Boolean).join(" ");
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const clockTime = (iso) => iso && `${iso.slice(0, 10)} at ${iso.slice(11, 19)} UTC`;

const tag = (tone, text) => el(`span.tag.${tone}`, text);
const tags = (labels) => labels.map(([tone, text]) => tag(tone, text));
const section = (title, ...body) => el("section", el("h3", title), ...body);

const TONED_KINDS = ["tool", "agent", "model", "approval", "question"];
const kindLabel = (kind) => el(`span.kind.${TONED_KINDS.includes(kind) ? kind : ""}`, kind);

function button(spec, label, onclick) {
  return Object.assign(el(`button.${spec}`, label), { type: "button", onclick });
}

function fields(pairs) {
  const present = pairs.filter(([, value]) => value);
  return el("dl.fields", present.map(([key, value]) => [el("dt", key), el("dd", value)]));
}

function searchBox(oninput) {
  const about = { type: "search", placeholder: "Search", ariaLabel: "Search" };
  return Object.assign(el("input.control"), about, { oninput });
}

const searchWords = (box) => box.value.toLowerCase().split(/\s+/).filter(Boolean);

function menu(label, choices, onchange) {
  const options = choices.map(([value, text]) => Object.assign(el("option", text), { value }));
  return Object.assign(el("select.control", options), { ariaLabel: label, onchange });
}

const MOST_LISTED = 100;

/** The first items, with a button that adds the next ones. */
function firstOf(items, draw, from = 0) {
  const drawn = items.slice(from, from + MOST_LISTED).map(draw);
  const left = items.length - from - MOST_LISTED;
  if (left <= 0) return drawn;
  const more = button("link", `${number(left)} more…`, () =>
    more.replaceWith(...firstOf(items, draw, from + MOST_LISTED)));
  return [...drawn, more];
}

/** A frame may forbid the clipboard, and then the text is selected for copying by hand. */
function copyButton(source) {
  const status = withAttributes(el("span.faint"), { role: "status" });
  async function copy() {
    try {
      await navigator.clipboard.writeText(source.textContent);
      status.textContent = "Copied.";
    } catch {
      getSelection().selectAllChildren(source);
      status.textContent = document.execCommand("copy") ? "Copied." : "Selected: copy it now.";
    }
  }
  return el(".across.screen-only", button("control", "Copy", copy), status);
}
