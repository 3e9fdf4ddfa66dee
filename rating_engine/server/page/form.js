// The policy form, built from a plan's inputs.
import { element, option } from "./dom.js";

const DAY = 86_400_000;
let suggestionLists = 0;

// Gives the form's nodes, and a function that reads the record from them.
export function recordForm(inputs, levels, prefix = "", values = {}) {
  const parts = inputs.map((input) => {
    const label = input.column || input.name;
    const build = input.type === "list" ? listForm : scalarForm;
    return { label, ...build(input, label, levels, prefix, values[label]) };
  });
  return {
    nodes: parts.map((part) => part.node),
    read: (path = "") => Object.fromEntries(parts.map((part) => [part.label, part.read(path + part.label)])),
  };
}

function scalarForm(input, label, levels, prefix, value) {
  const choices = input.values ?? (input.type === "boolean" ? ["true", "false"] : null);
  const blank = "default" in input ? `default: ${input.default}` : input.optional ? "optional" : "";
  const control = choices
    ? element("select", {}, option("", blank), choices.map((choice) => option(choice)))
    : element("input", { type: input.type === "date" ? "date" : "text", placeholder: blank });
  control.name = prefix + input.name;
  control.value = value ?? "";
  let suggestions = null;
  if (!choices && levels.has(control.name)) {
    const id = `suggestions-${++suggestionLists}`;
    suggestions = element("datalist", { id }, levels.get(control.name).map((level) => option(level)));
    control.setAttribute("list", id);
  }
  const hint = element("small", {}, [input.description, bounds(input)].filter(Boolean).join(" · "));
  return {
    node: element("label", {}, label, control, suggestions, hint),
    // The server reads text by the input's type, so no digit is changed on the way. A half-typed date has no value,
    // and must not pass for a missing one.
    read(path) {
      control.dataset.field = path;
      return control.validity.badInput ? "an unfinished date" : control.value || null;
    },
  };
}

function bounds({ type, min, max, length }) {
  if (length) return `length ${length}`;
  const shown = (bound) => (type === "date" ? new Date(bound * DAY).toISOString().slice(0, 10) : bound);
  if (min === undefined) return max === undefined ? "" : `up to ${shown(max)}`;
  return max === undefined ? `from ${shown(min)}` : `${shown(min)} to ${shown(max)}`;
}

function listForm(input, label, levels, prefix, values) {
  const items = new Set();
  const add = element("button", { type: "button", className: "add", onclick: () => addItem() }, `Add to ${label}`);
  const node = element("fieldset", {}, element("legend", {}, label), add);
  function addItem(record) {
    const form = recordForm(input.fields, levels, `${input.name}.`, record);
    const remove = element("button", { type: "button", className: "remove" }, "Remove");
    const item = element("div", { className: "fields item" }, form.nodes, remove);
    remove.onclick = () => {
      items.delete(form);
      item.remove();
      node.dispatchEvent(new Event("input", { bubbles: true }));
    };
    items.add(form);
    add.before(item);
    node.dispatchEvent(new Event("input", { bubbles: true }));
  }
  (Array.isArray(values) ? values : input.optional ? [] : [{}]).forEach((record) => addItem(record));
  return { node, read: (path) => [...items].map((form, index) => form.read(`${path}[${index}].`)) };
}
