// The choice of plan and version, and of the date that chooses the rates.
import { find, offer } from "./dom.js";
import { draft, keep, kept } from "./keeping.js";
import { stateOf } from "./summary.js";
import { keyOf, labelOf } from "./words.js";

const OWN_DATE = "(own date)";
let versions = [];
let dates = []; // the policy's date inputs

const ofPlan = () => versions.filter((each) => each.plan === kept.plan);
const latest = () => ofPlan().findLast((each) => !stateOf(each));
const isDated = () => !draft().pin && Boolean(latest()?.effective);

function today() {
  const now = new Date();
  return new Date(now - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

// The input whose date chooses the rates. If the plan has dates but does not say which, the user must.
function dateFrom() {
  if (latest()?.term_start) return latest().term_start;
  if (!dates.length) return OWN_DATE;
  return [OWN_DATE, ...dates.map(keyOf)].find((each) => each === draft().dateFrom) ?? "";
}

export const ownDate = () => draft().date || today();

// The control that gives the date, or must first be answered; nothing if no date is needed.
export function dateControl() {
  if (!isDated()) return null;
  if (!dateFrom()) return find("date-from");
  if (dateFrom() === OWN_DATE) return find("effective-date");
  return [...find("policy").querySelectorAll("[data-field]")].find((each) => each.dataset.field === dateFrom());
}

// A request's version options.
export function choice() {
  if (!isDated()) return { content_hash: draft().pin ?? "" };
  const day = dateFrom() === OWN_DATE ? find("effective-date").value : draft().policy[dateFrom()];
  return { effective_date: typeof day === "string" ? day : "", renewal: Boolean(draft().renewal) };
}

// What is wrong with the date that chooses the rates, if that is why a call failed.
export function dateProblem(error) {
  if (error?.field === "effective_date") return "enter a whole date, since it chooses the rates";
  if (error?.code !== "NOT_FOUND" || !isDated()) return "";
  const { effective_date: day, renewal } = choice();
  const [first] = ofPlan().filter((each) => !stateOf(each)).map((each) => each.effective[renewal ? "renewal" : "new_business"]).sort();
  return day < first ? `this plan has no rates for ${renewal ? "renewals" : "new business"} before ${first}` : "";
}

export const policyChoosesVersion = () => Boolean(latest()?.term_start);

export function takeVersions(listed) {
  versions = listed;
  kept.plan ||= listed[0]?.plan ?? "";
}

export function takeInputs(inputs) {
  dates = inputs.filter((input) => input.type === "date");
}

// A plan or version that has gone stays chosen, so that no other prices the policy unnoticed.
// `quoted` is the content hash of the answer on show.
export function showChoice(quoted) {
  const { pin = "", renewal = "" } = draft();
  const gone = (choices, value, name) => (choices.some(([each]) => each === value) ? choices : [...choices, [value, `${name} (not on this server)`]]);
  const plans = [...new Set(versions.map((each) => each.plan))].map((name) => [name, name]);
  const pins = ofPlan().reverse().map((each) => [each.content_hash, (each.version || "unlabelled") + (stateOf(each) && ` (${stateOf(each)})`)]);
  offer(find("plan"), gone(plans, kept.plan, kept.plan), kept.plan);
  offer(find("version"), gone([["", "In force"], ...pins], pin, pin.slice(0, 12)), pin);
  offer(find("date-from"), [["", ""], ...dates.map((input) => [keyOf(input), labelOf(input)]), [OWN_DATE, "Another date"]], dateFrom());
  find("renewal").value = renewal;
  const asked = {
    "date-from": isDated() && !policyChoosesVersion() && dates.length > 0,
    "effective-date": isDated() && dateFrom() === OWN_DATE,
    renewal: isDated(),
  };
  for (const [id, isAsked] of Object.entries(asked)) find(id).closest(".field").hidden = !isAsked;
  find("version-note").textContent = note(ofPlan().find((each) => each.content_hash === (pin || quoted)), pin);
}

function note(version, pin) {
  if (version?.withdrawn) return `Version ${version.version} is withdrawn. Its prices are no longer offered.`;
  if (version?.candidate) return `Version ${version.version} is a candidate. Its prices are not yet offered.`;
  return pin && version?.effective ? `Version ${version.version} prices this policy, whatever its dates.` : "";
}

export function onChoice(action) {
  for (const [id, name] of Object.entries({ version: "pin", "date-from": "dateFrom", "effective-date": "date", renewal: "renewal" })) {
    find(id).onchange = () => {
      keep({ [name]: find(id).value });
      action();
    };
  }
}
