// The policy form, built from a plan's inputs.
import { button, element, offer, option } from "./dom.js";
import { isRecord } from "./keeping.js";
import { hintOf, idField, itemNoun, keyOf, labelOf, yesOrNo } from "./words.js";

const DAY = 86_400_000;
const LONG_LABEL = 28;
const GROUPED = /^[+-]?[1-9]\d{0,2}([,\s])\d{3}(\1\d{3})*(\.\d+)?$/;
const HAS_DECIMAL_COMMA = (1.5).toLocaleString(navigator.language).includes(",");
let suggestionLists = 0;

const isBlank = (value) => value === null || value === undefined || value === "";
const isEmpty = (value) => isBlank(value) || value.length === 0;
const isRequired = (input) => !input.optional && !("default" in input);
const fits = (input, value) => (input.fields ? Array.isArray(value) && value.every(isRecord) : typeof value !== "object");
const edited = (node) => node.dispatchEvent(new Event("input", { bubbles: true }));

// `read` gives the record's inputs. `read(true)` adds the values that they have no place for, which `unused` names, so
// that the server judges them as it would any caller's. `draft` gives it all as typed. `refresh` brings links and paths
// up to date.
// `outerIds` gives the ids in a list that belongs to a record which holds this one.
export function recordForm(inputs, levels, prefix = "", values = {}, outerIds = () => []) {
  const idsOf = (path) => parts.find((part) => part.path === path)?.ids() ?? outerIds(path);
  const given = new Map(Object.entries(values));
  const spare = new Map([...given].filter(([key, value]) => !isBlank(value) || !inputs.some((input) => keyOf(input) === key)));
  const parts = inputs.map((input) => {
    const field = { input, key: keyOf(input), path: prefix + input.name, levels, idsOf };
    const value = fits(input, spare.get(field.key)) ? spare.get(field.key) : undefined;
    if (value !== undefined) spare.delete(field.key);
    const build = input.fields ? listForm : input.id_of ? linkForm : scalarForm;
    return { ...field, ...build(field, value) };
  });
  // An input that was given as null or as an empty list is not absent.
  const isAbsent = ({ input, key, draft }) =>
    !isRequired(input) && isEmpty(draft()) && !(given.has(key) && isEmpty(given.get(key)));
  const present = () => parts.filter((part) => !isAbsent(part));
  // A value that did not fit its input gives way to one that is typed there.
  const untyped = () => [...spare].filter(([key]) => !parts.some((part) => part.key === key && !isEmpty(part.draft())));
  const discard = button("Discard", () => {
    spare.clear();
    edited(warning);
    parts[0]?.node.querySelector("input, select, button").focus();
  });
  const names = [...spare.keys()].join(", ");
  const warning = element("p", { className: "unused noted" }, `Kept, but not used by this version: ${names}. `, discard);
  return {
    nodes: [warning, ...parts.map((part) => part.node)],
    read(withSpare = false) {
      const extra = withSpare ? untyped() : [];
      return Object.fromEntries([...(extra.length ? present() : parts).map((part) => [part.key, part.read(withSpare)]), ...extra]);
    },
    draft() {
      const typed = present().filter((part) => !isRequired(part.input) || !isBlank(part.draft()));
      return Object.fromEntries([...typed.map((part) => [part.key, part.draft() || null]), ...untyped()]);
    },
    unused: () => [...spare.keys(), ...parts.flatMap((part) => part.unused?.() ?? [])],
    refresh(place = "") {
      warning.hidden = spare.size === 0;
      for (const part of parts) {
        (part.control ?? part.node).dataset.field = place + part.key;
        part.refresh?.(place + part.key);
      }
    },
    typed: (name) => parts.find((part) => part.input.name === name)?.control.value,
  };
}

// Text goes as it was typed unless a number says the very same, so no digit is changed on the way.
function sent(type, typed) {
  if (type === "boolean" && ["true", "false"].includes(typed)) return typed === "true";
  if (type !== "number" && type !== "integer") return typed;
  let text = typed.trim().replace(/^[$£€]\s*(?=\d)/, "");
  const mayBeDecimal = HAS_DECIMAL_COMMA && /^[^,.]*,\d+$/.test(text);
  if (GROUPED.test(text) && !mayBeDecimal) text = text.replace(/[,\s]/g, "");
  return Number.isFinite(Number(text)) && String(Number(text)) === text ? Number(text) : text;
}

const defaultOf = (input) => (input.type === "boolean" ? yesOrNo(input.default) : input.default);
const blankText = (input) => ("default" in input ? `default: ${defaultOf(input)}` : input.optional ? "optional" : "");

function labelled({ input, path }, control, ...more) {
  Object.assign(control, { name: path, required: isRequired(input) });
  const hint = element("small", {}, [hintOf(input), bounds(input)].filter(Boolean).join(" · "));
  const name = element("span", { className: control.required ? "name required" : "name" }, labelOf(input));
  return {
    control,
    node: element("div", { className: labelOf(input).length > LONG_LABEL ? "field wide" : "field" }, element("label", {}, name, control), more, hint),
    // A half-typed date has no value, and must not pass for a missing one.
    read: () => (control.validity.badInput ? "an unfinished date" : control.value ? sent(input.type, control.value) : null),
    draft: () => control.value,
  };
}

// A value that the control would drop stays in sight, so that it is refused and not taken as missing.
function scalarForm(field, value = "") {
  const { input, path, levels } = field;
  const text = String(value);
  const choices = input.values?.map((each) => [each, each]) ?? (input.type === "boolean" && [["true", "Yes"], ["false", "No"]]);
  if (choices) {
    const control = element("select");
    const unlisted = text && !choices.some(([each]) => each === text) ? [[text, `${text} (not listed)`]] : [];
    offer(control, [["", blankText(input)], ...choices, ...unlisted], text);
    return labelled(field, control);
  }
  const control = element("input", { type: input.type === "date" ? "date" : "text", placeholder: blankText(input), value: text });
  if (control.value !== text) Object.assign(control, { type: "text", value: text });
  if (input.type !== "date" && input.min >= 0) control.inputMode = "decimal"; // that keypad has no minus sign
  if (!levels.has(path)) return labelled(field, control);
  const id = `suggestions-${++suggestionLists}`;
  control.setAttribute("list", id);
  return labelled(field, control, element("datalist", { id }, levels.get(path).map((level) => option(level))));
}

// A choice whose item has gone stays chosen, so that the policy is refused and not priced with another item.
function linkForm(field, value = "") {
  const control = element("select", {}, option(String(value)));
  function refresh() {
    const chosen = control.value;
    const ids = [...new Set(field.idsOf(field.input.id_of))].filter(Boolean);
    const gone = chosen && !ids.includes(chosen) ? [[chosen, `${chosen} (no such item)`]] : [];
    offer(control, [["", blankText(field.input)], ...ids.map((id) => [id, id]), ...gone]);
  }
  return { ...labelled(field, control), refresh };
}

function bounds({ type, min, max, length }) {
  if (length) return `${length} characters`;
  const shown = (bound) =>
    type === "date" ? new Date(bound * DAY).toISOString().slice(0, 10) : bound >= 10_000 ? bound.toLocaleString("en") : bound;
  if (min === undefined) return max === undefined ? "" : `up to ${shown(max)}`;
  return max === undefined ? `from ${shown(min)}` : `${shown(min)} to ${shown(max)}`;
}

function listForm({ input, path, levels, idsOf }, values) {
  const items = new Map(); // each item's form, with its heading
  const noun = itemNoun(input);
  const add = button(`Add ${noun.toLowerCase()}`, () => {
    const item = addItem(newRecord());
    edited(node);
    const controls = [...item.querySelectorAll("input, select")];
    (controls.find((control) => !control.value) ?? controls[0])?.focus();
  }, "link add");
  const legend = element("legend", { className: isRequired(input) && input.min_items ? "required" : "" }, labelOf(input));
  const node = element("fieldset", { name: path, tabIndex: -1 }, legend, element("small", {}, hintOf(input)), add);
  const ids = () => [...items.keys()].map((form) => form.typed(input.id));
  let made = 0;

  // An id that the plan rates on is the user's to give. None is used twice, since links and comparisons go by it.
  function newRecord() {
    const id = idField(input);
    if (!id || !["text", "integer"].includes(id.type) || id.values || id.length || id.id_of || levels.has(`${path}.${id.name}`)) return {};
    const linked = [...document.querySelectorAll("#policy select")].map((control) => control.value);
    const taken = new Set([...ids(), ...(id.type === "text" ? linked : [])].map((each) => each.toUpperCase()));
    const named = (number) => (id.type === "text" ? noun[0] : "") + number;
    do made++; while (taken.has(named(made)));
    return { [keyOf(id)]: named(made) };
  }

  function addItem(record) {
    const form = recordForm(input.fields, levels, `${path}.`, record, idsOf);
    const title = element("h3");
    const remove = button("Remove", () => {
      items.delete(form);
      item.remove();
      edited(node);
      add.focus();
    }, "link remove");
    const item = element("div", { className: "fields item", role: "group" }, element("div", { className: "heading" }, title, remove), form.nodes);
    items.set(form, { item, title, remove });
    add.before(item);
    return item;
  }

  if (values) values.forEach(addItem);
  else while (items.size < (input.optional ? 0 : input.min_items ?? 1)) addItem(newRecord());
  if (values) made = items.size;
  const each = (action) => [...items.keys()].map(action);
  return {
    node,
    ids,
    draft: () => each((form) => form.draft()),
    unused: () => each((form) => form.unused()).flat(),
    // It may be left out, but not be empty.
    read: (withSpare) => (!items.size && input.optional && input.min_items ? null : each((form) => form.read(withSpare))),
    refresh(place) {
      add.hidden = items.size >= input.max_items;
      [...items].forEach(([form, { item, title, remove }], index) => {
        item.ariaLabel = title.textContent = `${noun} ${form.typed(input.id) || index + 1}`;
        remove.ariaLabel = `Remove ${item.ariaLabel}`;
        form.refresh(`${place}[${index}].`);
      });
    },
  };
}
