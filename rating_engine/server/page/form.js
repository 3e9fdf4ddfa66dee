// The policy form, built from a plan's inputs.
import { element, option } from "./dom.js";

const DAY = 86_400_000;
let suggestionLists = 0;

// Gives the form's nodes, and functions that read the record from them and bring its links up to date.
// `outerIds` gives the ids in a list that belongs to a record which holds this one.
export function recordForm(inputs, levels, prefix = "", values = {}, outerIds = () => []) {
  const idsOf = (path) => parts.find((part) => part.path === path)?.ids() ?? outerIds(path);
  const parts = inputs.map((input) => {
    const field = { input, label: input.column || input.name, path: prefix + input.name, levels, idsOf };
    const build = input.type === "list" ? listForm : input.id_of ? linkForm : scalarForm;
    return { ...field, ...build(field, values[field.label]) };
  });
  return {
    nodes: parts.map((part) => part.node),
    read: (place = "") => Object.fromEntries(parts.map((part) => [part.label, part.read(place + part.label)])),
    refresh: () => parts.forEach((part) => part.refresh?.()),
    typed: (name) => parts.find((part) => part.input.name === name)?.control.value,
  };
}

const blankText = (input) => ("default" in input ? `default: ${input.default}` : input.optional ? "optional" : "");

function labelled({ input, label, path }, control, ...more) {
  control.name = path;
  const hint = element("small", {}, [input.description, bounds(input)].filter(Boolean).join(" · "));
  return {
    control,
    node: element("label", {}, label, control, more, hint),
    // The server reads text by the input's type, so no digit is changed on the way. A half-typed date has no value,
    // and must not pass for a missing one.
    read(place) {
      control.dataset.field = place;
      return control.validity.badInput ? "an unfinished date" : control.value || null;
    },
  };
}

function scalarForm(field, value) {
  const { input, path, levels } = field;
  const choices = input.values ?? (input.type === "boolean" ? ["true", "false"] : null);
  const control = choices
    ? element("select", {}, option("", blankText(input)), choices.map((choice) => option(choice)))
    : element("input", { type: input.type === "date" ? "date" : "text", placeholder: blankText(input) });
  control.value = value ?? "";
  let suggestions = null;
  if (!choices && levels.has(path)) {
    const id = `suggestions-${++suggestionLists}`;
    suggestions = element("datalist", { id }, levels.get(path).map((level) => option(level)));
    control.setAttribute("list", id);
  }
  return labelled(field, control, suggestions);
}

// A choice whose item has gone stays chosen, so that the policy is refused and not priced with another item.
function linkForm(field, value) {
  const control = element("select", {}, option(value ?? ""));
  let offered = null;
  function refresh() {
    const chosen = control.value;
    const ids = [...new Set(field.idsOf(field.input.id_of))].filter(Boolean);
    const gone = chosen && !ids.includes(chosen) ? [[chosen, `${chosen} (no such item)`]] : [];
    const choices = [["", blankText(field.input)], ...ids.map((id) => [id]), ...gone];
    if (offered === JSON.stringify(choices)) return;
    offered = JSON.stringify(choices);
    control.replaceChildren(...choices.map((choice) => option(...choice)));
    control.value = chosen;
  }
  return { ...labelled(field, control), refresh };
}

function bounds({ type, min, max, length, id_of }) {
  if (id_of) return `one of ${id_of}`;
  if (length) return `length ${length}`;
  const shown = (bound) => (type === "date" ? new Date(bound * DAY).toISOString().slice(0, 10) : bound);
  if (min === undefined) return max === undefined ? "" : `up to ${shown(max)}`;
  return max === undefined ? `from ${shown(min)}` : `${shown(min)} to ${shown(max)}`;
}

function listForm({ input, label, path, levels, idsOf }, values) {
  const items = new Set();
  const add = element("button", { type: "button", className: "add", onclick: () => addItem() }, `Add to ${label}`);
  const node = element("fieldset", { name: path }, element("legend", {}, label), add);
  function changed() {
    add.hidden = items.size >= input.max_items;
    node.dispatchEvent(new Event("input", { bubbles: true }));
  }
  function addItem(record) {
    const form = recordForm(input.fields, levels, `${path}.`, record, idsOf);
    const remove = element("button", { type: "button", className: "remove" }, `Remove from ${label}`);
    const item = element("div", { className: "fields item" }, form.nodes, remove);
    remove.onclick = () => {
      items.delete(form);
      item.remove();
      changed();
    };
    items.add(form);
    add.before(item);
    changed();
  }
  const blanks = Array.from({ length: input.optional ? 0 : input.min_items ?? 1 }, () => ({}));
  (Array.isArray(values) ? values : blanks).forEach((record) => addItem(record));
  return {
    node,
    ids: () => [...items].map((form) => form.typed(input.id)),
    refresh: () => items.forEach((form) => form.refresh()),
    read(place) {
      node.dataset.field = place;
      if (!items.size && input.optional && input.min_items) return null; // it may be left out, but not be empty
      return [...items].map((form, index) => form.read(`${place}[${index}].`));
    },
  };
}
