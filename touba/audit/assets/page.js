"use strict";
// What both pages share. Text from a trace enters the page only as text nodes, through `el`.

const data = JSON.parse(document.getElementById("data").textContent);

/** An element from "tag.class.class", with its children. Absent children are left out. */
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (ref) => (ref ?? "").slice((ref ?? "").lastIndexOf("/") + 1);
const inWords = (key) => key.replace(/_ref$/, "").replaceAll("_", " ");
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const moment = (iso) => iso && `${iso.slice(0, 10)} ${iso.slice(11, 19)} UTC`;
const tag = (tone, text) => el(`span.tag.clip.${tone}`, text);
const section = (title, ...body) => el("section", el("h3", title), ...body);
const styled = (node, style) => (Object.assign(node.style, style), node);

const KINDS = ["tool", "agent", "model", "approval", "question"];
const toneOfKind = (kind) => (KINDS.includes(kind) ? kind : "");

function button(spec, label, onclick) {
  return Object.assign(el(`button.${spec}`, label), { type: "button", onclick });
}

function fields(pairs) {
  const present = pairs.filter(([, value]) => value);
  return el("dl", present.flatMap(([key, value]) => [el("dt", key), el("dd", value)]));
}

function tile(label, count, detail, tone = "") {
  const figure = el("strong", number(count));
  return el(`.card.tile.${count ? tone : ""}`, el(".eyebrow", label), figure, el("p.faint.clip", detail));
}

function searchBox(placeholder, oninput) {
  const box = el("input.control");
  return Object.assign(box, { type: "search", placeholder, ariaLabel: placeholder, oninput });
}

const searchWords = (box) => box.value.toLowerCase().split(/\s+/).filter(Boolean);

function menu(label, choices, onchange) {
  const options = choices.map(([value, text]) => Object.assign(el("option", text), { value }));
  return Object.assign(el("select.control", options), { ariaLabel: label, onchange });
}

function toggleTheme() {
  const scheme = getComputedStyle(document.documentElement).colorScheme;
  const dark = scheme === "dark" || (scheme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
  document.documentElement.style.colorScheme = dark ? "light" : "dark";
}

function layOut({ eyebrow, title, badge, subtitle, tiles, view, aside, footer }) {
  document.title = `${title} · ${eyebrow}`;
  document.body.append(
    el(
      "header",
      el(".eyebrow", eyebrow),
      el(".across", el("h1.clip", title), badge, button("control.push", "Light / dark", toggleTheme)),
      el("p.faint.clip", subtitle),
    ),
    el(".tiles", tiles),
    el("main", view, aside),
    el("footer", footer),
  );
  if (data.notes.length) {
    document.querySelector("header").after(el(".notice.warn", data.notes.map((note) => el("p", note))));
  }
}
