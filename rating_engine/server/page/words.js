// The engine's names, paths and figures, as an underwriter would say them.

const LONGEST_LABEL = 60;
const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

export const yesOrNo = (text) => text.replace("true", "Yes").replace("false", "No");

// Floats are shortened for the eye. Amounts and other text are shown as they came.
export function shown(value) {
  if (typeof value === "number") return Number.isInteger(value) ? value.toLocaleString("en") : figure.format(value);
  return typeof value === "boolean" ? yesOrNo(String(value)) : String(value);
}

export const shortened = (text) => text.replace(/\d+\.\d{10,}(e[-+]?\d+)?/g, (digits) => figure.format(digits));

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const plain = (name) =>
  capital(name.replace(/([a-z])([A-Z])(?=[a-z])/g, (_, end, start) => `${end} ${start.toLowerCase()}`).replace(/_+/g, " ").trim());

// A name of the plan's in plain words. A longer formula stays as it is written.
export const plainFormula = (formula) => (/^[\w.]+$/.test(formula) ? plain(formula.replaceAll(".", " ")) : formula);

export const keyOf = (input) => input.column || input.name;

// A description's first sentence is the label, and the rest a hint. One such as "metres", or a long one, is all hint.
function described(input) {
  const [first, ...rest] = (input.description ?? "").trim().split(/(?<=\p{Ll}{3})\.(?:\s+(?=\p{Lu})|$)/u);
  const isLabel = first && first.length <= LONGEST_LABEL && !/^\p{Ll}/u.test(first);
  return isLabel ? [first, ...rest] : [plain(keyOf(input)), first, ...rest];
}
export const labelOf = (input) => described(input)[0];
export const hintOf = (input) => described(input).slice(1).filter(Boolean).join(". ");

// Of a line of the worksheet. A lookup is named `table.column`.
export function titleOf({ kind, name, label }) {
  const [own, column] = kind === "lookup" ? name.split(".") : [name];
  const title = labelOf({ name: own, description: label });
  return column && ![own, "value"].includes(column) ? `${title}: ${column.replaceAll("_", " ")}` : title;
}

// The input at a path such as `vehicles[1].value`, if there is one.
export function inputAt(path, inputs) {
  const exact = inputs.find((input) => keyOf(input) === path);
  const [, list, rest] = path.match(/^(.*?)(?:\[.*?\])?\.(.*)$/s) ?? [];
  const fields = inputs.find((input) => keyOf(input) === list)?.fields;
  return exact ?? (fields && inputAt(rest, fields));
}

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
