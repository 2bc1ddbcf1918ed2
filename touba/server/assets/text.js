// Values, names and times as a person reads them. Nothing here is ever parsed as HTML.

/** A number as the server wrote it. JavaScript would round a long one. */
class Digits {
  constructor(text) {
    this.text = text;
  }
}

export function parseExactly(json) {
  return JSON.parse(json, (_, value, context) =>
    typeof value === "number" ? new Digits(context?.source ?? approximately(value)) : value,
  );
}

function approximately(number) {
  return Math.abs(number) > Number.MAX_SAFE_INTEGER ? `about ${number}` : String(number);
}

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter(Boolean));
  return made;
}

// These take no space, or reorder their neighbours, so one account could look like another.
const UNSEEN = /((?![\n\t])[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;

/** Somebody else's text, with each invisible character spelt out. */
export function exactly(text) {
  const shown = element("bdi", { dir: "ltr" });
  text.replaceAll("\r\n", "\n").split(UNSEEN).forEach((part, index) => {
    const code = () => part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
    const title = "An invisible character";
    shown.append(index % 2 ? element("span", { class: "unseen", title }, `U+${code()}`) : part);
  });
  return shown;
}

/** `tool:shop/SendRefund` and `send_refund` both become "Send refund". */
export function inWords(name) {
  const own = name.split("/").pop().replaceAll("_", " ");
  const words = own.replace(/(?<=[a-z0-9])[A-Z](?=[a-z])/g, (first) => ` ${first.toLowerCase()}`);
  return words.charAt(0).toUpperCase() + words.slice(1);
}

export function listed(words, type = "conjunction") {
  return new Intl.ListFormat("en", { type }).format(words);
}

export function isRecord(value) {
  return Boolean(value) && Object.getPrototypeOf(value) === Object.prototype;
}

/** A table of a record's fields. `warnings` has a sentence for each that needs a second look. */
export function fields(record, label = inWords, warnings = new Map()) {
  const table = element("dl", { class: "fields" });
  for (const [name, item] of Object.entries(record)) {
    const warning = warnings.get(name);
    table.append(
      element(
        "div",
        { class: warning ? "field untrusted" : "field" },
        element("dt", {}, exactly(label(name))),
        element("dd", {}, value(item)),
        warning && element("dd", { class: "source" }, `⚠ ${warning}`),
      ),
    );
  }
  return table;
}

export function value(item) {
  const plain = (text) => element("span", { class: "value" }, text);
  const absent = (text) => element("span", { class: "value absent" }, text);
  if (item instanceof Digits) return plain(item.text);
  if (typeof item === "boolean") return plain(item ? "Yes" : "No");
  if (typeof item === "string") return item ? plain(exactly(item)) : absent("empty");
  const keys = Object.keys(item ?? {}).sort().join();
  if (!keys || (keys === "present" && item.present === false)) return absent("none");
  if (keys === "present,value" && item.present === true) return value(item.value);
  if (!Array.isArray(item)) return fields(item, (key) => key);
  return element("ol", {}, item.map((each) => element("li", {}, value(each))));
}

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];

/** Such as "in 3 hours". It rounds towards now, so a deadline is never later than it seems. */
export function relative(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, each]) => Math.abs(seconds) >= each * (each > 60 ? 2 : 1)) ?? [];
  if (!unit) return seconds > 5 ? "in under a minute" : "just now";
  return new Intl.RelativeTimeFormat("en").format(Math.trunc(seconds / length), unit);
}

export function absolute(time) {
  const style = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
  return new Date(time).toLocaleString(undefined, style);
}
