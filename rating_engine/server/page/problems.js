// Puts each refusal at its field.
import { button, element } from "./dom.js";
import { plainRefusal } from "./refusals.js";
import { placeName } from "./words.js";

let messages = 0;

export function clearProblems(within) {
  for (const message of within.querySelectorAll(".problem")) message.remove();
  for (const control of [within, ...within.querySelectorAll("[aria-invalid]")]) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}

function mark(control, text) {
  const message = element("p", { className: "problem", id: `problem-${++messages}` }, text);
  (control.closest("label") ?? control.querySelector("legend")).after(message);
  control.ariaInvalid = true;
  control.setAttribute("aria-describedby", message.id);
}

function moveTo(control) {
  control.focus({ preventScroll: true });
  (control.closest(".field") ?? control.querySelector("legend")).scrollIntoView({ block: "center" });
}

// Gives a line for each refusal, and a function that moves to the first field, if any refusal has one.
export function markProblems(refusals, inputs, policy) {
  const controls = [...document.querySelectorAll("[data-field]")];
  const lines = refusals.map((refusal) => {
    const control = refusal.control ?? controls.find((each) => each.dataset.field === refusal.field);
    const [name, text] = [placeName(refusal.field, inputs, policy), plainRefusal(refusal, inputs, control)];
    if (control) mark(control, text);
    return [control ? button(name, () => moveTo(control)) : name, text];
  });
  const first = document.querySelector("[aria-invalid]");
  return { lines, moveToFirst: first && (() => moveTo(first)) };
}
