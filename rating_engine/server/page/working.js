// The worksheet, item by item and on request: a waterfall for each model, and a table of the other steps.
import { element, onRequest, table } from "./dom.js";
import { labelOf, placeName, plain, plainFormula, shortened, shown, titleOf } from "./words.js";

const PARTS = ["intercept", "offset", "term"];

// What is rounded keeps its digits: 178.14499 shown as 178.145 would seem to round the wrong way.
const read = (line) => Object.entries(line.inputs)
  .map(([name, value]) => `${name} = ${line.kind === "rounding" ? value : shortened(value)}`).join(", ");

// A step that ends in a rounding takes that rounding into its own line.
function roundedOnce(lines) {
  const ends = (rounding, step) =>
    rounding?.kind === "rounding" && step?.kind === "step" && rounding.name === step.name && rounding.value === step.value;
  return lines.flatMap((line, index) => {
    if (ends(line, lines[index + 1])) return [];
    const last = lines[index - 1];
    return ends(last, line) ? { ...line, before: Object.values(last.inputs)[0], matched: last.matched, note: last.note } : line;
  });
}

// The lines of each item, which follows the item that holds it.
function byItem(lines) {
  const groups = Map.groupBy(lines, (line) => line.item);
  const holderOf = (item) => [item.match(/^(.*\])[. ]/s)?.[1]].find((holder) => groups.has(holder));
  const held = Map.groupBy(groups.keys(), holderOf);
  const within = (holder) => (held.get(holder) ?? []).flatMap((item) => [[item, groups.get(item)], ...within(item)]);
  return within(undefined);
}

export function worksheet({ reply, inputs }) {
  const items = byItem(reply.worksheet);
  return items.length > 0 && element("article", { className: "card worksheet" },
    element("h2", {}, "Worksheet"),
    element("div", { className: "sections" }, items.map(([item, lines]) =>
      onRequest(item ? placeName(item, inputs) : "Whole policy", () => working(lines, reply.outputs ?? {})))));
}

function working(lines, outputs) {
  const models = lines.filter((line) => line.kind === "model").map((model) =>
    waterfall(model, lines.filter((line) => PARTS.includes(line.kind) && line.model === model.name)));
  const steps = lines.filter((line) => !["input", "model", ...PARTS].includes(line.kind));
  return [lines.filter((line) => line.kind === "input").map(inputList), models, steps.length > 0 && stepTable(roundedOnce(steps), outputs)];
}

const inputList = (line) => element("dl", { className: "inputs" }, Object.entries(line.inputs).map(([name, value]) =>
  element("div", {}, element("dt", {}, labelOf({ name, description: line.labels[name] })), element("dd", {}, value))));

// Under a log link the bars are the running prediction; under any other, the running sum on the link scale.
function waterfall(model, parts) {
  const multiplies = parts.every((line) => line.relativity !== null);
  let sum = 0;
  let level = 0;
  const atBase = parts.reduce((total, line) => total + (line.base_effect ?? 0), 0);
  const bars = parts.map((line) => {
    const from = level;
    const effect = line.effect + (line.kind === "intercept" ? atBase : -(line.base_effect ?? 0));
    sum += effect;
    level = multiplies ? Math.exp(sum) : sum;
    const kind = line.kind === "intercept" ? "total" : level > from ? "up" : level < from ? "down" : "level";
    const change = multiplies ? `× ${Math.exp(effect).toFixed(4)}` : `${effect < 0 ? "−" : "+"} ${shown(Math.abs(effect))}`;
    const name = line.kind === "intercept" ? "Base" : titleOf(line);
    return { line, name, from, to: level, kind, change: kind === "total" ? "" : change, running: shown(level) };
  });
  bars.push({ name: plain(model.name), from: 0, to: level, kind: "total", change: "", running: shortened(model.value) });
  const low = Math.min(0, ...bars.map((bar) => bar.to));
  const span = Math.max(0, ...bars.map((bar) => bar.to)) - low || 1;
  const rows = bars.map(({ line, name, from, to, kind, change, running }) => {
    const bar = element("div", { className: `bar ${kind}` });
    bar.style.left = `${((Math.min(from, to) - low) / span) * 100}%`;
    bar.style.width = `${(Math.abs(to - from) / span) * 100}%`;
    return element("tr", { className: line ? "" : "sum" },
      element("th", { scope: "row" }, name, line?.kind === "term" ? termDetail(line) : line && detail(line, line.formula)),
      element("td", { className: "chart" }, element("div", { className: "track" }, bar)),
      element("td", { className: `figure ${kind}` }, change),
      element("td", { className: "figure" }, running));
  });
  const headings = ["Term", "", multiplies ? "Relativity" : "Effect", multiplies ? "Running value" : "Running sum"];
  const base = element("small", {}, "The first bar has every term at its base. Each term is then shown against the base on its line.");
  return [element("h3", {}, plain(model.name)), base, table("waterfall", headings, rows)];
}

// A term of one variable names it once.
function termDetail(line) {
  const [[name, value] = [], ...others] = Object.entries(line.inputs);
  const isAlone = name && !others.length && line.base.startsWith(`${name} = `);
  const matched = line.matched && line.matched !== value ? `, in ${shortened(line.matched)}` : "";
  const own = isAlone ? detail({ ...line, matched: "" }, `${plainFormula(name)}: ${shortened(value)}${matched}`) : detail(line, read(line));
  return [own, element("small", {}, `Base: ${shortened(isAlone ? line.base.slice(name.length + 3) : line.base) || "no effect"}`)];
}

function stepTable(steps, outputs) {
  const rows = steps.map((line) =>
    element("tr", { className: line.kind === "step" && Object.hasOwn(outputs, line.name) ? "sum" : "" },
      element("th", { scope: "row" }, titleOf(line), element("small", {}, line.kind)),
      element("td", {}, line.kind !== "rounding" && line.formula && element("code", {}, line.formula), detail(line, line.before ?? read(line))),
      element("td", { className: "figure" }, shortened(line.value))));
  return table("steps", ["Step", "Working", "Value"], rows);
}

function detail(line, inputs) {
  const matched = inputs.endsWith(`= ${line.matched}`) ? "" : shortened(line.matched);
  return [
    element("small", {}, [inputs, matched].filter(Boolean).join(" → ")),
    line.note && element("small", { className: "noted" }, line.note),
  ];
}
