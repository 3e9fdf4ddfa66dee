// Says why a policy has no price in the form's own words, from a refusal's code and particulars.
import { capital, inputAt, keyOf, labelOf, plainFormula } from "./words.js";

const everyInput = (inputs) => inputs.flatMap((input) => [input, ...everyInput(input.fields ?? [])]);

function named(formula, inputs) {
  const input = everyInput(inputs).find((each) => [each.name, keyOf(each)].includes(formula));
  const name = input ? labelOf(input) : plainFormula(formula);
  return name.replace(/^\p{Lu}(?=\p{Ll})/u, (initial) => initial.toLowerCase());
}

const range = ({ min, max }) => (min && max ? `${min} to ${max}` : min ? `from ${min}` : `up to ${max}`);

// Each gives nothing where the server's own message is the best there is.
const WORDINGS = {
  missing: () => "this is required",
  wrong_version: ({ input, control }) => input && !control?.value && "enter this date, since it chooses the rates",
  unknown_field: ({ absent }) =>
    absent && `this version has no such field, and ${absent} is blank: enter the value where it belongs, or discard it`,
  wrong_type: ({ subject, nearest }) => nearest && `${subject} is not how this plan writes it; it lists '${nearest}'`,
  undefined: ({ message }) => `the plan cannot work out a price from this (${message})`,
  out_of_range({ input, value, subject, min, max }) {
    if (min || max) return `${subject} is outside the range that this plan has rates for, ${range({ min, max })}`;
    if (Number(value) < input?.min_items) return `enter at least ${input.min_items}`;
    return Number(value) > input?.max_items && `enter at most ${input.max_items}`;
  },
  unseen_level: unrated,
  no_row: unrated,
};

function unrated({ input, inputs, value, subject, of, nearest, code }) {
  if (!value) return of && `the plan has no rate for this ${of}`;
  const hint = nearest ? `; the nearest is ${quoted(nearest, input)}` : "";
  if (!of && input?.id_of && code === "unseen_level") {
    return `${subject} is not among the ${named(input.id_of.split(".").at(-1), inputs)} on this policy`;
  }
  const isUnlisted = !of && input?.values && !input.values.includes(value);
  return `${subject} is not one ${isUnlisted ? "of the choices" : "that this plan has a rate for"}${hint}`;
}

const quoted = (value, input) => (input?.type === "text" || Number.isNaN(Number(value)) ? `'${value}'` : value);

const sentence = (text) => capital(text.replace(/\.?$/, "."));

export function plainRefusal({ code, field, message, particulars = {} }, inputs, control) {
  if (!code) return sentence(message); // the page's own
  const input = inputAt(field, inputs);
  const [of, absent] = [particulars.of, particulars.absent].map((names) => names?.split("\n").map((name) => named(name, inputs)).join(" and "));
  const { value } = particulars;
  const subject = of ? `the ${of}, ${quoted(value)},` : quoted(value, input);
  const hasSubject = code === "wrong_version" || (value && !input?.fields);
  const worded = control?.validity?.badInput ? "finish this date, or clear it"
    : WORDINGS[code]?.({ ...particulars, code, message, input, inputs, control, of, absent, subject });
  return sentence(worded || (hasSubject ? message : `this ${message}`));
}
