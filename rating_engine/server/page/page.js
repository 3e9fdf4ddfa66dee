// Chooses a plan, sends the policy and shows the answer.
import { element, option } from "./dom.js";
import { recordForm } from "./form.js";
import { itemTables, shown, working } from "./working.js";

const find = (id) => document.getElementById(id);
let versions = [];
let described = null;
let form = null;
// Raised by each edit and each call, so that a late reply cannot put a price beside a policy that it is not for.
let turn = 0;

async function call(path, body) {
  const token = find("token").value.trim();
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  try {
    const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
    if (response.status === 401) find("sign-in").hidden = false;
    return await response.json();
  } catch {
    return { error: { message: "The server could not be reached." } };
  }
}

function show(...nodes) {
  find("result").classList.remove("stale");
  find("result").replaceChildren(element("div", {}, nodes));
}

const prompt = (text) => show(element("p", { className: "card quiet empty" }, text));

async function loadPlans() {
  const reply = await call("v1/plans");
  if (reply.error?.code === "UNAUTHENTICATED" && !find("token").value) return prompt("Enter a token to begin.");
  if (reply.error) return showError(reply);
  versions = reply.plans;
  if (!versions.length) return prompt("The server holds no plan yet.");
  find("plan").replaceChildren(...[...new Set(versions.map((each) => each.plan))].map((name) => option(name)));
  await choosePlan();
}

function choosePlan() {
  const held = versions.filter((each) => each.plan === find("plan").value).reverse();
  const pins = held.map((each) => option(each.content_hash, (each.version || "unlabelled") + (each.withdrawn ? " (withdrawn)" : each.candidate ? " (candidate)" : "")));
  find("version").replaceChildren(option("", "In force"), ...pins);
  form = null;
  return loadForm();
}

function choice() {
  const pinned = find("version").value;
  const latest = versions.findLast((each) => each.plan === find("plan").value && !each.withdrawn && !each.candidate);
  const dated = !pinned && latest?.effective;
  for (const label of document.querySelectorAll(".dated")) label.hidden = !dated;
  if (!dated) return { content_hash: pinned };
  const renewal = Boolean(find("renewal").value);
  find("effective-date").closest(".dated").hidden = Boolean(latest.term_start);
  return latest.term_start ? { renewal } : { effective_date: find("effective-date").value, renewal };
}

const planPath = () => `v1/plans/${encodeURIComponent(find("plan").value)}`;

async function loadForm() {
  const path = () => `${planPath()}?${new URLSearchParams(choice())}`;
  const asked = path();
  const reply = await call(asked);
  if (asked !== path()) return;
  find("quote").hidden = false;
  if (reply.error) {
    if (!form) find("policy").replaceChildren();
    return showError(reply);
  }
  if (!form || reply.content_hash !== described.content_hash) {
    const levels = new Map(reply.levels.map((each) => [each.input, each.values]));
    form = recordForm(reply.inputs, levels, "", form?.read());
    form.refresh();
    find("policy").replaceChildren(...form.nodes);
    find("description").textContent = reply.description;
    prompt("Enter a policy to see its premium and how it was worked out.");
  }
  described = reply;
}

async function quote() {
  const mine = ++turn;
  const reply = await call(`${planPath()}/quote`, { ...choice(), policy: form?.read() ?? {}, explain: true });
  if (mine !== turn) return;
  const refused = new Set([reply.error?.field, ...(reply.error?.refusals ?? []).map((each) => each.field)]);
  for (const control of document.querySelectorAll("[data-field]")) control.ariaInvalid = refused.has(control.dataset.field);
  if (reply.error) showError(reply);
  else show(summary(reply), itemTables(reply.outputs, described.outputs), working(reply.worksheet, reply.outputs));
  if (find("result").getBoundingClientRect().top < 0 || innerWidth <= 900) find("result").scrollIntoView();
}

function heading(status, reply) {
  const by = reply.content_hash && `${reply.plan} ${reply.version} · ${reply.content_hash.slice(0, 12)}`
    + (reply.withdrawn ? " · withdrawn" : reply.candidate ? " · candidate" : "");
  return element("div", { className: "heading" },
    element("span", { className: `status ${status}` }, status),
    by && element("span", { className: "quiet", title: reply.content_hash }, by));
}

const remarks = (items) => items.length > 0 && element("ul", {}, items.map(([name, text]) =>
  element("li", {}, name && element("strong", {}, `${name}: `), text)));

function showError(reply) {
  const { refusals, message } = reply.error;
  const items = refusals?.map((each) => [each.field, each.message]) ?? [["", message]];
  show(element("article", { className: "card", role: "alert" }, heading(refusals ? "invalid" : "error", reply), remarks(items)));
}

function summary(reply) {
  const tiles = Object.entries(reply.outputs).filter(([, value]) => typeof value !== "object");
  const amounts = described.outputs.filter((each) => each.type === "amount" && !each.each).map((each) => each.name);
  const headline = tiles.some(([name]) => name === "premium") ? "premium" : amounts.at(-1) ?? tiles.at(-1)?.[0];
  const outputs = tiles.map(([name, value]) =>
    element("div", { className: name === headline ? "headline" : "" },
      element("dt", {}, name), element("dd", { title: String(value) }, shown(value))));
  return element("article", { className: "card" },
    heading(reply.status, reply),
    outputs.length > 0 && element("dl", {}, outputs),
    remarks([...reply.reasons.map((each) => [each.rule, each.message]), ...reply.notes.map((each) => [each.field, each.message])]));
}

const onSubmit = (action) => (event) => {
  event.preventDefault();
  action();
};
find("sign-in").onsubmit = onSubmit(loadPlans);
find("quote").onsubmit = onSubmit(quote);
find("quote").oninput = () => {
  turn++;
  form?.refresh();
  find("result").classList.add("stale");
};
find("plan").onchange = choosePlan;
for (const id of ["version", "effective-date", "renewal"]) find(id).onchange = loadForm;
find("effective-date").valueAsDate = new Date();
loadPlans();
