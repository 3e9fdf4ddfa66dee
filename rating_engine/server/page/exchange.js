// The buttons that replace the policy, or give it out as JSON or a link.
import { find } from "./dom.js";
import { draft, link, readPolicy } from "./keeping.js";
import { ownDate } from "./versions.js";

function open(text, note, canUse) {
  find("exchange").hidden = false;
  find("use").hidden = !canUse;
  find("exchange-note").textContent = note;
  find("text").value = text;
  find("text").focus();
  find("text").select();
}

// A browser gives the clipboard only to a page on HTTPS or localhost, so the text is also shown.
async function copy(text, about, canUse) {
  open(text, `Copy this. ${about}`, canUse);
  await navigator.clipboard?.writeText(text).then(() => (find("exchange-note").textContent = `Copied. ${about}`), () => {});
}

export function closeExchange() {
  find("exchange").hidden = find("undo").hidden = true;
}

// `read` gives the policy as it is sent, and `enter` puts one in the form.
export function setUpExchange({ read, sample, enter }) {
  let replaced = {};
  function replace(policy) {
    replaced = draft().policy;
    closeExchange();
    find("undo").hidden = false;
    enter(policy);
  }
  find("sample").onclick = () => replace(sample());
  find("clear").onclick = () => replace({});
  find("undo").onclick = () => replace(replaced);
  find("copy").onclick = () => copy(JSON.stringify(read(), (_, value) => value ?? undefined, 2), "", true);
  find("share").onclick = () => copy(link({ date: ownDate() }), "Whoever has the link can read the policy.", false);
  find("paste").onclick = () => open("", "Paste a policy as JSON.", true);
  find("close").onclick = () => {
    find("exchange").hidden = true;
    find("paste").focus();
  };
  find("use").onclick = () => {
    try {
      replace(readPolicy(find("text").value));
      find("undo").focus();
    } catch (error) {
      find("exchange-note").textContent = `This is not a policy in JSON: ${error.message}`;
      find("text").focus();
    }
  };
}
