// The engine's names, paths, figures and refusals, as an underwriter would say them.

const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

// Floats are shortened for the eye. Amounts and other text are shown as they came.
export function shown(value) {
  if (typeof value === "number") return Number.isInteger(value) ? value.toLocaleString("en") : figure.format(value);
  return String(value);
}

export const shortened = (text) => text.replace(/\d+\.\d{10,}(e[-+]?\d+)?/g, (digits) => figure.format(digits));

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const plain = (name) =>
  capital(name.replace(/([a-z])([A-Z])(?=[a-z])/g, (_, end, start) => `${end} ${start.toLowerCase()}`).replaceAll("_", " ").trim());

export const keyOf = (input) => input.column || input.name;

// A description's first sentence is the label, and the rest a hint.
const sentences = (input) => (input.description ?? "").trim().split(/(?<=\p{Ll}{3})\.(?:\s+(?=\p{Lu})|$)/u);
export const labelOf = (input) => sentences(input)[0] || plain(keyOf(input));
export const hintOf = (input) => sentences(input).slice(1).filter(Boolean).join(". ");

export const idField = (list) => list.fields.find((field) => field.name === list.id);

export const itemNoun = (list) => plain(keyOf(list)).replace(/ies$/, "y").replace(/(?<=ss|x|ch|sh)es$|(?<![su])s$/, "");

// `vehicles[V2].value` becomes "Vehicle V2 › Value". A refusal counts items from 0, so give its policy to find their ids.
export function placeName(path, inputs, policy) {
  const exact = inputs.find((input) => keyOf(input) === path);
  if (exact) return labelOf(exact);
  for (const list of inputs.filter((input) => input.fields && path.startsWith(keyOf(input)))) {
    const [, key, joint, rest] = path.slice(keyOf(list).length).match(/^(?:\[(.*?)\])?(?:([. ])(.*))?$/s) ?? [];
    if (key === undefined && joint !== ".") continue;
    const item = policy?.[keyOf(list)]?.[key];
    const id = policy ? (list.id && item?.[keyOf(idField(list))]) || Number(key) + 1 : key;
    const name = key === undefined ? labelOf(list) : `${itemNoun(list)} ${id}`;
    if (!rest) return name;
    return joint === "." ? `${name} › ${placeName(rest, list.fields, item)}` : `${name}, ${placeName(rest, inputs)}`;
  }
  return plain(path);
}

const REWORDINGS = [
  [/^is missing$/, "this is required"],
  [/^'an unfinished date'.*/, "finish this date, or clear it"],
  [/^must be a date .*, since it chooses the version$/, "enter this date, since it chooses the rates"],
  [/is not a level of term [^;]*|has no row in table [^;]*/, "is not one that this plan has a rate for"],
  [/is not a value allowed for [^;]*|is not among the values allowed/, "is not one of the choices"],
  [/^table .* (?:has no row|gives no .*) for this /, "the plan has no rate for this "],
  [/, the range of term .*/, ", the range that this plan has rates for"],
  [/is not the id of any of (.*)/, "is not among the $1 on this policy"],
  [/^has (\d+) items, and needs at least (\d+)$/, "enter at least $2"],
  [/^has (\d+) items, and the limit is (\d+)$/, "enter at most $2"],
  [/^is not an input, while the optional (.*) is absent: .*/, "this version has no such field, and $1 is blank: enter the value where it belongs, or discard it"],
  [/^(is|has|makes) /, "this $1 "],
];

export function plainRefusal(message) {
  const text = REWORDINGS.reduce((said, [pattern, words]) => said.replace(pattern, words), message);
  return capital(text.replace(/\.?$/, "."));
}
