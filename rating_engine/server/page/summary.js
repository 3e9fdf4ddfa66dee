// The head of an answer: its status, its figures for the policy and for each item, and the rules and notes that apply.
import { element, onRequest, table } from "./dom.js";
import { itemNoun, placeName, plain, shown } from "./words.js";

const LEADING = 8;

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

export function summary({ reply, inputs, output, unused }, described, change) {
  const outputs = reply.outputs ?? {};
  const names = Object.keys(outputs).filter((name) => name !== output && typeof outputs[name] !== "object");
  const tile = (name) => element("div", { className: name === output ? "headline" : "" },
    element("dt", {}, plain(name)), element("dd", { title: String(outputs[name]) }, shown(outputs[name])));
  const leading = [...(output in outputs ? [output] : []), ...names.slice(0, LEADING)];
  const notes = reply.notes.map((each) => [placeName(each.field, inputs), each.message]);
  const leftOut = unused.length ? [["Not used by this version", [...new Set(unused)].join(", ")]] : [];
  return element("article", { className: "card summary" },
    heading(reply.status, reply),
    leading.length > 0 && element("dl", {}, leading.map(tile)),
    change,
    remarks([...rules(reply, inputs), ...leftOut, ...notes]),
    names.length > LEADING && onRequest(`${names.length - LEADING} more figures`, () => element("dl", {}, names.slice(LEADING).map(tile))),
    itemTables(outputs, described, inputs));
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
function itemTables(outputs, described, inputs) {
  const listOf = (name) => described.find((each) => each.name === name)?.each || name;
  const lists = Map.groupBy(Object.keys(outputs).filter((name) => typeof outputs[name] === "object"), listOf);
  return [...lists.keys()].sort().map((list) => {
    const columns = lists.get(list).map((name) => byItem(outputs[name]));
    const rows = columns[0].map(([ids], row) =>
      element("tr", {},
        element("th", { scope: "row" }, ids.join(" › ")),
        columns.map((column) => element("td", { className: "figure" }, shown(column[row][1])))));
    return rows.length > 0 && table("items", [nouns(list.split("."), inputs).join(" › "), ...lists.get(list).map(plain)], rows);
  });
}
