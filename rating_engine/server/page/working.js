// The worksheet, item by item and on request: a waterfall for each model, and a table of the other steps.
import { element, onRequest, table } from "./dom.js";
import { labelOf, placeName, plain, shortened, shown } from "./words.js";

const PARTS = ["intercept", "offset", "term"];

// What is rounded keeps its digits: 178.14499 shown as 178.145 would seem to round the wrong way.
const read = (line) => Object.entries(line.inputs)
  .map(([name, value]) => `${name} = ${["rounding", "input"].includes(line.kind) ? value : shortened(value)}`).join(", ");

const title = (line) => labelOf({ name: line.name, description: line.label });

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

export function worksheet({ reply, inputs }) {
  const items = [...Map.groupBy(reply.worksheet, (line) => line.item)];
  return items.length > 0 && element("article", { className: "card worksheet" },
    element("h2", {}, "Worksheet"),
    element("div", { className: "sections" }, items.map(([item, lines]) =>
      onRequest(item ? placeName(item, inputs) : "Whole policy", () => working(lines, reply.outputs ?? {})))));
}

function working(lines, outputs) {
  const models = lines.filter((line) => line.kind === "model").map((model) =>
    waterfall(model, lines.filter((line) => PARTS.includes(line.kind) && line.model === model.name)));
  const steps = lines.filter((line) => line.kind !== "model" && !PARTS.includes(line.kind));
  return [models, steps.length > 0 && stepTable(roundedOnce(steps), outputs)];
}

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
    const name = line.kind === "intercept" ? "Base" : title(line);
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
      element("th", { scope: "row" }, name, line && detail(line, read(line) || line.formula),
        line?.kind === "term" && element("small", {}, `Base: ${shortened(line.base) || "no effect"}`)),
      element("td", { className: "chart" }, element("div", { className: "track" }, bar)),
      element("td", { className: `figure ${kind}` }, change),
      element("td", { className: "figure" }, running));
  });
  const headings = ["Term", "", multiplies ? "Relativity" : "Effect", multiplies ? "Running value" : "Running sum"];
  const base = element("small", {}, "The first bar has every term at its base. Each term is then shown against the base on its line.");
  return [element("h3", {}, plain(model.name)), base, table("waterfall", headings, rows)];
}

function stepTable(steps, outputs) {
  const rows = steps.map((line) =>
    element("tr", { className: line.kind === "step" && Object.hasOwn(outputs, line.name) ? "sum" : "" },
      element("th", { scope: "row" }, title(line), element("small", {}, line.kind)),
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
