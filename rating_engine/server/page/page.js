// Loads the chosen plan's form, sends the policy and shows the answer.
import { call, callUnseen, useToken } from "./calls.js";
import { button, element, find } from "./dom.js";
import { closeExchange, setUpExchange } from "./exchange.js";
import { recordForm } from "./form.js";
import { draft, followLink, keep, kept } from "./keeping.js";
import { clearProblems, markProblems } from "./problems.js";
import { changeCard, difference, noReasons, reasonsCard } from "./reasons.js";
import { heading, mainOutput, remarks, summary } from "./summary.js";
import { choice, dateControl, dateProblem, onChoice, ownDate, policyChoosesVersion, showChoice, takeInputs, takeVersions } from "./versions.js";
import { capital } from "./words.js";
import { worksheet } from "./working.js";

const REFRESH_SECONDS = 15;
const priced = new Map(); // by plan: its last two quotes that differ, the later first
let described = null;
let form = null;
let quoted = ""; // the content hash of the answer on show
// Raised by each edit and each quote, so that a late reply cannot put a price beside a policy that it is not for.
let turn = 0;

function show(...nodes) {
  quoted = "";
  find("result").classList.remove("stale");
  find("result").replaceChildren(element("div", {}, nodes));
  find("result").scrollTop = 0;
}

const prompt = (text) => show(element("p", { className: "card quiet empty" }, text));
const invite = () => prompt("Enter a policy and get a quote, to see its premium and the reasons for it.");
// Beside the form, the answer is always in view.
const bringIntoView = () => innerWidth <= 900 && find("result").scrollIntoView();

function outdate() {
  turn++;
  find("result").classList.add("stale");
}

function showError(reply, retry) {
  const { code, message } = reply.error;
  if (code === "UNAUTHENTICATED") return askForToken(message);
  const lines = [["", [capital(message), " ", button("Try again", retry)]]];
  show(element("article", { className: "card", role: "alert" }, heading("error", reply), remarks(lines)));
  bringIntoView();
}

function askForToken(message) {
  find("sign-in").hidden = false;
  clearProblems(find("sign-in"));
  markProblems([{ field: "token", message, control: find("token") }], []).moveToFirst();
  prompt("What you entered is kept until the server accepts your token.");
}

function showRefusals(reply, refusals, policy) {
  const { lines, moveToFirst } = markProblems(refusals, described.inputs, policy);
  show(element("article", { className: "card", role: "alert" }, heading("invalid", reply), remarks(lines)));
  (moveToFirst ?? bringIntoView)();
}

async function listVersions(caller = call) {
  const reply = await caller("v1/plans");
  if (reply.plans) {
    takeVersions(reply.plans);
    showChoice(quoted);
  }
  return reply;
}

async function start() {
  const reply = await listVersions();
  if (reply.error) return showError(reply, start);
  find("sign-in").hidden = true;
  clearProblems(find("sign-in"));
  if (!reply.plans.length) return showError({ error: { message: "The server holds no plan yet." } }, start);
  find("quote").hidden = false;
  if (!form) return openPlan();
  invite();
  await changeVersion();
}

function closePlan() {
  outdate();
  form = described = null;
  takeInputs([]);
  closeExchange();
  clearProblems(find("quote"));
  find("policy").replaceChildren();
  find("description").textContent = "";
  find("sample").hidden = true;
}

function openPlan() {
  closePlan();
  find("effective-date").value = ownDate();
  invite();
  return changeVersion();
}

async function changeVersion() {
  showChoice(quoted);
  const reply = await loadForm();
  if (reply.error) showError(reply, start);
}

const planPath = () => `v1/plans/${encodeURIComponent(kept.plan)}`;

// A date that chooses no version gets the latest one's form, and is refused when the policy is quoted.
async function loadForm() {
  const path = () => `${planPath()}?${new URLSearchParams(choice())}`;
  const asked = path();
  let reply = await call(asked);
  if (dateProblem(reply.error)) reply = described ?? (await call(planPath()));
  if (asked !== path()) return loadForm();
  if (reply.error) return reply;
  const shape = (description) => JSON.stringify([description?.inputs, description?.levels]);
  const [isSameForm, isFirst] = [shape(reply) === shape(described), !described];
  described = reply;
  takeInputs(reply.inputs);
  find("description").textContent = reply.description;
  find("sample").hidden = !reply.sample;
  if (!isSameForm) buildForm();
  showChoice(quoted);
  return isFirst && asked !== path() ? loadForm() : reply;
}

function buildForm() {
  const focused = document.activeElement.dataset.field;
  form = recordForm(described.inputs, new Map(described.levels.map((each) => [each.input, each.values])), "", draft().policy);
  form.refresh();
  find("policy").replaceChildren(...form.nodes);
  if (focused) [...find("policy").querySelectorAll("[data-field]")].find((each) => each.dataset.field === focused)?.focus();
}

async function quote() {
  outdate();
  const mine = turn;
  clearProblems(find("quote"));
  let reply = await listVersions();
  if (!reply.error) reply = await loadForm();
  if (mine !== turn) return;
  if (reply.error) return showError(reply, quote);
  const [policy, options] = [form.read(), choice()];
  const refuseDate = (message) => showRefusals({}, [{ field: "effective_date", message, control: dateControl() }], policy);
  if (policyChoosesVersion()) delete options.effective_date;
  if (options.effective_date === "") {
    return refuseDate(dateControl() === find("date-from") ? "say which date chooses the rates" : "enter this date, since it chooses the rates");
  }
  reply = await call(`${planPath()}/quote`, { ...options, policy: form.read(true), explain: true });
  if (mine !== turn) return;
  const { refusals, particulars } = reply.error ?? {};
  if (refusals) return showRefusals(reply, refusals.map((each, index) => ({ ...each, particulars: particulars?.[index] })), policy);
  if (dateProblem(reply.error)) return refuseDate(dateProblem(reply.error));
  if (reply.error) return showError(reply, quote);
  await showQuote({ reply, policy, inputs: described.inputs, output: mainOutput(described.outputs), unused: form.unused() });
}

// The quote to compare with. Asking twice for the same one does not lose the comparison.
function remember(quote) {
  const [last, before] = priced.get(kept.plan) ?? [];
  const identity = (each) => JSON.stringify([each?.reply.content_hash, each?.policy]);
  const earlier = identity(last) === identity(quote) ? before : last;
  priced.set(kept.plan, [quote, earlier]);
  return earlier?.output === quote.output ? earlier : null;
}

async function showQuote(quote) {
  const hasFigure = quote.output in (quote.reply.outputs ?? {});
  const earlier = hasFigure && remember(quote);
  const breakdowns = element("div", { className: "breakdowns", ariaBusy: true });
  show(summary(quote, described.outputs, earlier && difference(quote, earlier)), breakdowns, worksheet(quote));
  showChoice((quoted = quote.reply.content_hash));
  bringIntoView();
  const cards = await Promise.all([earlier && changeCard(quote, earlier), hasFigure && (described.has_reference_values ? reasonsCard(quote) : !earlier && noReasons())]);
  breakdowns.append(...cards.filter(Boolean));
  breakdowns.ariaBusy = false;
}

function begin() {
  try {
    followLink();
  } catch {
    const message = "This link is incomplete or damaged, so its policy was not loaded. Ask for it again.";
    find("quote").hidden = true;
    return show(element("p", { className: "card empty", role: "alert" }, message, " ", button("Go on without it", start)));
  }
  closePlan();
  start();
}

const onSubmit = (action) => (event) => {
  event.preventDefault();
  action();
};
find("sign-in").onsubmit = onSubmit(() => {
  useToken(find("token").value);
  start();
});
find("quote").onsubmit = onSubmit(quote);
find("quote").oninput = ({ target }) => {
  if (target === find("text")) return;
  outdate();
  clearProblems(target.closest(".field") ?? target);
  if (!form || !find("policy").contains(target)) return;
  form.refresh();
  keep({ policy: form.draft() });
};
// Not on each change: a date passes through others as it is typed.
find("policy").addEventListener("focusout", ({ target }) => target === dateControl() && loadForm());
find("plan").onchange = () => {
  kept.plan = find("plan").value;
  keep({});
  openPlan();
};
onChoice(changeVersion);
setUpExchange({
  read: () => form?.read() ?? draft().policy,
  sample: () => described.sample,
  enter(policy) {
    outdate();
    keep({ policy });
    if (described) buildForm();
    loadForm();
  },
});

const refresh = () => !document.hidden && !find("quote").hidden && find("sign-in").hidden && listVersions(callUnseen);
setInterval(refresh, REFRESH_SECONDS * 1000);
addEventListener("focus", refresh);
addEventListener("hashchange", begin);
begin();
