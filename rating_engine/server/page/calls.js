// Calls the server. Whatever goes wrong comes back as `{ error }`, with a message for the person at the page.
import { find } from "./dom.js";

const PATIENCE_SECONDS = 20;
const WRONG_TOKEN = "The server did not accept this token. Check it and enter it again.";
let token = "";
let waiting = 0;

export function useToken(typed) {
  token = typed.trim().replace(/^bearer\s+/i, "");
}

const failure = (code, message) => ({ error: { code, message } });

export async function call(path, body) {
  find("waiting").hidden = ++waiting === 0;
  const reply = await callUnseen(path, body);
  find("waiting").hidden = --waiting === 0;
  return reply;
}

export async function callUnseen(path, body) {
  if (/[^ -~]/.test(token)) return failure("UNAUTHENTICATED", WRONG_TOKEN); // no header can hold it
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(), PATIENCE_SECONDS * 1000);
  try {
    const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), signal: limit.signal });
    return read(response, await response.text());
  } catch {
    const cause = limit.signal.aborted ? `did not answer within ${PATIENCE_SECONDS} seconds` : "could not be reached";
    return failure("UNAVAILABLE", `The server ${cause}. What you entered is kept.`);
  } finally {
    clearTimeout(timer);
  }
}

function read(response, text) {
  if (response.status === 401) return failure("UNAUTHENTICATED", token ? WRONG_TOKEN : "This server needs a token. Enter yours to go on.");
  const foreign = failure("UNAVAILABLE", `The answer (HTTP ${response.status}) did not come from the rating engine. A proxy may be in the way.`);
  try {
    const reply = JSON.parse(text);
    return response.ok || reply.error.message ? reply : foreign;
  } catch {
    return foreign;
  }
}
