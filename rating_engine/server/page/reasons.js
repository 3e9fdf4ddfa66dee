// Why a premium is what it is, and why it changed: the server's breakdowns, largest part first.
import { call } from "./calls.js";
import { element, onRequest, table } from "./dom.js";
import { inputAt, placeName, plain, shortened, shown, yesOrNo } from "./words.js";

const LEADING = 5;

const direction = (amount) => (amount > 0 ? "up" : amount < 0 ? "down" : "level");
const signed = (amount) => (amount < 0 ? "−" : amount > 0 ? "+" : "") + shortened(String(amount).replace("-", ""));
const places = (amount) => amount.split(".")[1]?.length ?? 0;

// A quote here is `{ reply, policy, inputs, output }`, where `output` names its main figure.
const figureOf = (quote) => quote.reply.outputs[quote.output];

export function difference(quote, earlier) {
  const [now, before] = [figureOf(quote), figureOf(earlier)];
  const areAmounts = typeof now === "string" && typeof before === "string";
  const change = areAmounts ? (now - before).toFixed(Math.max(places(now), places(before))) : Number((now - before).toPrecision(6));
  const version = earlier.reply.content_hash === quote.reply.content_hash ? "" : ` under ${earlier.reply.version || "another version"}`;
  return element("p", { className: "difference" },
    element("strong", { className: direction(change) }, Number(change) ? signed(change) : "No change"),
    ` from the last quote, ${shown(before)}${version}`);
}

const breakdown = ({ reply, policy, output }, more) =>
  call("v1/breakdown", { plan: reply.plan, content_hash: reply.content_hash, policy, output, ...more });

export async function changeCard(quote, earlier) {
  const reply = await breakdown(quote, { against: earlier.policy, against_content_hash: earlier.reply.content_hash });
  return card("change", "Why it changed", "From the last quote", reply, [...quote.inputs, ...earlier.inputs]);
}

export async function reasonsCard(quote) {
  const reply = await breakdown(quote);
  return card("reasons", `Reasons for this ${plain(quote.output).toLowerCase()}`, "From the plan’s reference values", reply, quote.inputs);
}

export const noReasons = () => element("p", { className: "card quiet" },
  "This plan has no reference values to compare a policy with. Change something and quote again to see what it is worth.");

function card(className, title, start, reply, inputs) {
  const made = (...content) => element("article", { className: `card ${className}` }, element("h2", {}, title), content);
  if (!reply.parts) return made(element("p", { className: "quiet" }, `This could not be worked out: ${reply.error.message}`));
  const parts = reply.parts.filter((part) => Number(part.amount));
  const largest = Math.max(...parts.map((part) => Math.abs(part.amount)));
  const rows = (some) => table("parts", null, some.map((part) => row(part, largest, inputs)));
  const leading = parts.length === LEADING + 1 ? parts.length : LEADING; // one more takes no more room than its link
  const rest = parts.slice(leading);
  const restTotal = rest.length > 0 && rest.reduce((sum, part) => sum + Number(part.amount), 0).toFixed(places(rest[0].amount));
  const estimate = Number(reply.error) ? ` Each part is an estimate, within about ${shortened(reply.error)}.` : "";
  return made(
    element("small", {}, `${start}, ${shortened(reply.against)}, to ${shortened(reply.premium)}.${estimate}`),
    parts.length ? rows(parts.slice(0, leading)) : element("p", { className: "quiet" }, "Nothing that differs moves it."),
    restTotal && onRequest(`${rest.length} more, ${signed(restTotal)} in all`, () => rows(rest)));
}

function row({ path, amount, change }, largest, inputs) {
  const name = path.split(" + ").map((one) => (one === "(rates)" ? "Change of rates" : placeName(one, inputs))).join(" and ");
  const bar = element("div", { className: `bar ${direction(amount)}` });
  bar.style.width = `${(Math.abs(amount) / largest) * 100}%`;
  return element("tr", {},
    element("th", { scope: "row" }, name, element("small", {}, inputAt(path, inputs)?.type === "boolean" ? yesOrNo(change) : change)),
    element("td", { className: "chart" }, element("div", { className: "track" }, bar)),
    element("td", { className: `figure ${direction(amount)}` }, signed(amount)));
}
