// A worksheet, drawn as a waterfall for each model and a table of the other steps, and the outputs for each item.
import { element } from "./dom.js";

const PARTS = ["intercept", "offset", "term"];
const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

// Floats are shortened for the eye. Amounts and other text are shown as they came.
export function shown(value) {
  if (typeof value === "number") return Number.isInteger(value) ? value.toLocaleString("en") : figure.format(value);
  return String(value);
}

const shortened = (text) => text.replace(/\d+\.\d{10,}(e[-+]?\d+)?/g, (digits) => figure.format(digits));
const title = (line) => [line.item, line.name].filter(Boolean).join(" · ");
const read = (line) => Object.entries(line.inputs).map(([name, value]) => `${name} = ${shortened(value)}`).join(", ");

// Each value of an output, after the ids that lead to it.
const byItem = (value, ids = []) =>
  typeof value === "object" ? Object.entries(value).flatMap(([id, inner]) => byItem(inner, [...ids, id])) : [[ids, value]];

// A table for each list, outer ones first, with a row for each item and a column for each output.
export function itemTables(outputs, described) {
  const listOf = (name) => described.find((each) => each.name === name)?.each || name;
  const lists = Map.groupBy(Object.keys(outputs).filter((name) => typeof outputs[name] === "object"), listOf);
  return [...lists.keys()].sort().map((list) => {
    const columns = lists.get(list).map((name) => byItem(outputs[name]));
    const rows = columns[0].map(([ids], row) =>
      element("tr", {},
        element("th", { scope: "row" }, ids.join(" › ")),
        columns.map((column) => element("td", { className: "figure" }, shown(column[row][1])))));
    return rows.length > 0 && card(`For each of ${list}`, "items", [list.replaceAll(".", " › "), ...lists.get(list)], rows);
  });
}

export function working(lines, outputs) {
  const models = lines.filter((line) => line.kind === "model").map((model) => {
    const parts = lines.filter((line) => PARTS.includes(line.kind) && line.model === model.name && line.item === model.item);
    return waterfall(model, parts);
  });
  const steps = lines.filter((line) => line.kind !== "model" && !PARTS.includes(line.kind));
  return [models, steps.length > 0 && stepTable(steps, outputs)];
}

// Under a log link the bars are the running prediction; under any other, the running sum on the link scale.
function waterfall(model, parts) {
  const multiplies = parts.every((line) => line.relativity !== null);
  let sum = 0;
  let level = 0;
  const bars = parts.map((line) => {
    const from = level;
    sum += line.effect;
    level = multiplies ? Math.exp(sum) : sum;
    const kind = line.kind === "intercept" ? "total" : level > from ? "up" : level < from ? "down" : "level";
    const change = multiplies ? `× ${line.relativity.toFixed(4)}` : `${line.effect < 0 ? "−" : "+"} ${shown(Math.abs(line.effect))}`;
    const name = line.kind === "intercept" ? "Base" : line.name;
    return { line, name, from, to: level, kind, change: kind === "total" ? "" : change, running: shown(level) };
  });
  bars.push({ name: model.name, from: 0, to: level, kind: "total", change: "", running: shortened(model.value) });
  const low = Math.min(0, ...bars.map((bar) => bar.to));
  const span = Math.max(0, ...bars.map((bar) => bar.to)) - low || 1;
  const rows = bars.map(({ line, name, from, to, kind, change, running }) => {
    const bar = element("div", { className: `bar ${kind}` });
    bar.style.left = `${((Math.min(from, to) - low) / span) * 100}%`;
    bar.style.width = `${(Math.abs(to - from) / span) * 100}%`;
    return element("tr", { className: line ? "" : "sum" },
      element("th", { scope: "row" }, name, line && detail(line, read(line) || line.formula)),
      element("td", { className: "chart" }, element("div", { className: "track" }, bar)),
      element("td", { className: `figure ${kind}` }, change),
      element("td", { className: "figure" }, running));
  });
  const headings = ["Term", "", multiplies ? "Relativity" : "Effect", multiplies ? "Running value" : "Running sum"];
  return card(title(model), "waterfall", headings, rows);
}

function stepTable(steps, outputs) {
  const rows = steps.map((line) =>
    element("tr", { className: line.kind === "step" && Object.hasOwn(outputs, line.name) ? "sum" : "" },
      element("th", { scope: "row" }, line.name, element("small", {}, [line.kind, line.item].filter(Boolean).join(" · "))),
      element("td", {}, line.kind !== "rounding" && line.formula && element("code", {}, line.formula), detail(line, read(line))),
      element("td", { className: "figure" }, shortened(line.value))));
  return card("Steps", "steps", ["Name", "Working", "Value"], rows);
}

function detail(line, inputs) {
  const matched = inputs.endsWith(`= ${line.matched}`) ? "" : shortened(line.matched);
  return [
    element("small", {}, [inputs, matched].filter(Boolean).join(" → ")),
    line.note && element("small", { className: "noted" }, line.note),
  ];
}

function card(heading, className, headings, rows) {
  const head = element("thead", {}, element("tr", {}, headings.map((text) => element("th", { scope: "col" }, text))));
  const table = element("table", { className }, head, element("tbody", {}, rows));
  return element("article", { className: "card" }, element("h2", {}, heading), table);
}
