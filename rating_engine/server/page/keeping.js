// Keeps what was entered for each plan, for as long as the tab lives, and turns it into JSON or a link and back.

const STORE = "rating-engine";
const CHOICES = ["pin", "dateFrom", "date", "renewal"];

export const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

function stored() {
  try {
    return JSON.parse(sessionStorage.getItem(STORE));
  } catch {
    return null; // the browser forbids storage
  }
}

const earlier = stored();
const drafts = new Map(earlier?.drafts);
export const kept = { plan: earlier?.plan ?? "" };

// The policy as it was typed, and the choices of version and date that go with it.
export function draft() {
  if (!drafts.has(kept.plan)) drafts.set(kept.plan, { policy: {} });
  return drafts.get(kept.plan);
}

export function keep(changes) {
  Object.assign(draft(), changes);
  try {
    sessionStorage.setItem(STORE, JSON.stringify({ plan: kept.plan, drafts: [...drafts] }));
  } catch {
    // Without storage the page still works, until a reload.
  }
}

// Takes a policy, or a request that holds one. A whole number too long for a double keeps its digits.
export function readPolicy(text) {
  const read = JSON.parse(text.trim(), (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? context.source : value);
  if (!isRecord(read)) throw new SyntaxError("a policy is one object, between { and }");
  return isRecord(read.policy) ? read.policy : read;
}

// Everything follows the #, which a browser sends to no server.
export function link(choices) {
  const { policy, ...all } = { ...draft(), ...choices };
  const given = CHOICES.filter((name) => all[name]).map((name) => [name, all[name]]);
  const fields = new URLSearchParams([["plan", kept.plan], ...given, ["policy", JSON.stringify(policy)]]);
  return `${location.origin}${location.pathname}#${fields}`;
}

// The link then leaves the address bar, so that a reload keeps later edits. Throws if it is damaged.
export function followLink() {
  const fields = new URLSearchParams(location.hash.slice(1));
  if (!fields.has("plan")) return;
  history.replaceState(null, "", location.pathname);
  const policy = readPolicy(fields.get("policy") ?? "");
  kept.plan = fields.get("plan");
  keep({ policy, ...Object.fromEntries(CHOICES.map((name) => [name, fields.get(name) ?? ""])) });
}
