// The head of an answer: its status, its figures for the policy and for each item, and the rules and notes that apply.
import { element, onRequest, table } from "./dom.js";
import { capital, itemNoun, placeName, plain, shortened, shown, titleOf } from "./words.js";

const LEADING = 8;
const MOST_PARTS = 12;

export const stateOf = (version) => (version.withdrawn ? "withdrawn" : version.candidate ? "candidate" : "");

export function heading(status, reply) {
  return element("div", { className: "heading" },
    element("span", { className: `status ${status}` }, status),
    reply.content_hash && element("span", { className: "quiet", title: reply.content_hash },
      `${reply.plan} ${reply.version} · ${reply.content_hash.slice(0, 12)}`,
      stateOf(reply) && element("strong", { className: "noted" }, ` · ${stateOf(reply)}`)));
}

export const remarks = (lines) => lines.length > 0 && element("ul", {}, lines.map(([name, text]) =>
  element("li", {}, name && element("strong", {}, name, ": "), text)));

// `premium`, or else the last amount or other figure for the whole policy.
export function mainOutput(described) {
  const figures = described.filter((each) => !each.each && ["amount", "number", "integer"].includes(each.type));
  return (figures.find((each) => each.name === "premium") ?? figures.findLast((each) => each.type === "amount") ?? figures.at(-1))?.name;
}

const NOTES = {
  fallback: "the plan has no rate of its own for this, so a stand-in was used",
  extrapolation: "this is beyond the range that the plan has rates for",
};
const noteText = ({ kind, message }) => (kind in NOTES ? [NOTES[kind], element("small", {}, capital(message))] : message);

// The steps that a figure is made of, such as its coverages, past any that only rounds or limits another.
function partsOf(name, worksheet) {
  const steps = new Map(worksheet.filter((line) => line.kind === "step" && !line.item).map((line) => [line.name, line]));
  const readBy = (step) => [...new Set(step?.formula.match(/(?<![\w."'])\w+/g))].filter((each) => each !== step.name && steps.has(each));
  let parts = readBy(steps.get(name));
  for (let left = steps.size; parts.length === 1 && left; left--) parts = readBy(steps.get(parts[0]));
  return parts.map((each) => steps.get(each));
}

export function summary({ reply, inputs, output, unused }, described, change) {
  const outputs = reply.outputs ?? {};
  const title = (name) => titleOf(reply.worksheet.find((line) => line.kind === "step" && line.name === name) ?? { name });
  const names = Object.keys(outputs).filter((name) => name !== output && typeof outputs[name] !== "object");
  const tile = (name) => element("div", { className: name === output ? "headline" : "" },
    element("dt", {}, title(name)), element("dd", { title: String(outputs[name]) }, shown(outputs[name])));
  const leading = [...(output in outputs ? [output] : []), ...names.slice(0, LEADING)];
  const parts = Object.keys(outputs).length === 1 ? partsOf(output, reply.worksheet) : [];
  const notes = reply.notes.map((each) => [placeName(each.field, inputs), noteText(each)]);
  const leftOut = unused.length ? [["Not used by this version", [...new Set(unused)].join(", ")]] : [];
  return element("article", { className: "card summary" },
    heading(reply.status, reply),
    leading.length > 0 && element("dl", {}, leading.map(tile)),
    change,
    parts.length > 0 && element("dl", { className: "inputs" }, parts.slice(0, MOST_PARTS).map((line) =>
      element("div", {}, element("dt", {}, titleOf(line)), element("dd", {}, shortened(line.value))))),
    remarks([...rules(reply, inputs), ...leftOut, ...notes]),
    names.length > LEADING && onRequest(`${names.length - LEADING} more figures`, () => element("dl", {}, names.slice(LEADING).map(tile))),
    itemTables(outputs, described, inputs, title));
}

// A reason does not say which item it concerns, but the worksheet has a line for each item that a rule applied to.
function rules({ reasons, worksheet }, inputs) {
  return [...Map.groupBy(reasons, (reason) => reason.rule)].flatMap(([rule, own]) => {
    const applied = worksheet.filter((line) => line.kind === "rule" && line.name === rule && line.note && line.item);
    const items = applied.map((line) => placeName(line.item, inputs));
    return own.map((reason, index) => [items.length === own.length ? items[index] : items.join(", ") || plain(rule), reason.message]);
  });
}

// Each value of an output, after the ids that lead to it.
const byItem = (value, ids = []) =>
  typeof value === "object" ? Object.entries(value).flatMap(([id, inner]) => byItem(inner, [...ids, id])) : [[ids, value]];

function nouns([name, ...rest], inputs) {
  const list = inputs.find((input) => input.name === name);
  return list ? [itemNoun(list), ...nouns(rest, list.fields)] : [];
}

// A table for each list, outer ones first, with a row for each item and a column for each output.
function itemTables(outputs, described, inputs, title) {
  const listOf = (name) => described.find((each) => each.name === name)?.each || name;
  const lists = Map.groupBy(Object.keys(outputs).filter((name) => typeof outputs[name] === "object"), listOf);
  return [...lists.keys()].sort().map((list) => {
    const columns = lists.get(list).map((name) => byItem(outputs[name]));
    const rows = columns[0].map(([ids], row) =>
      element("tr", {},
        element("th", { scope: "row" }, ids.join(" › ")),
        columns.map((column) => element("td", { className: "figure" }, shown(column[row][1])))));
    return rows.length > 0 && table("items", [nouns(list.split("."), inputs).join(" › "), ...lists.get(list).map(title)], rows);
  });
}
