// The worksheet, item by item and on request: a waterfall for each model, and a table of the other steps.
import { element, onRequest, table } from "./dom.js";
import { placeName, plain, shortened, shown } from "./words.js";

const PARTS = ["intercept", "offset", "term"];

// What is rounded keeps its digits: 178.14499 shown as 178.145 would seem to round the wrong way.
const read = (line) => Object.entries(line.inputs)
  .map(([name, value]) => `${name} = ${line.kind === "rounding" ? value : shortened(value)}`).join(", ");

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
    const name = line.kind === "intercept" ? "Base" : plain(line.name);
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
      element("th", { scope: "row" }, name, line && detail(line, read(line) || line.formula)),
      element("td", { className: "chart" }, element("div", { className: "track" }, bar)),
      element("td", { className: `figure ${kind}` }, change),
      element("td", { className: "figure" }, running));
  });
  const headings = ["Term", "", multiplies ? "Relativity" : "Effect", multiplies ? "Running value" : "Running sum"];
  const base = element("small", {}, "Against the model’s own base, at which every term has no effect. That need not be a typical policy.");
  return [element("h3", {}, plain(model.name)), base, table("waterfall", headings, rows)];
}

function stepTable(steps, outputs) {
  const rows = steps.map((line) =>
    element("tr", { className: line.kind === "step" && Object.hasOwn(outputs, line.name) ? "sum" : "" },
      element("th", { scope: "row" }, plain(line.name), element("small", {}, line.kind)),
      element("td", {}, line.kind !== "rounding" && line.formula && element("code", {}, line.formula), detail(line, read(line))),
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
