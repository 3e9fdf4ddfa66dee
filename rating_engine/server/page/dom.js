// Strings become text nodes, so nothing from a plan or a policy is ever read as HTML.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

export const option = (value, text = value) => element("option", { value }, text);

export const find = (id) => document.getElementById(id);

export const button = (text, onclick, className = "link") => element("button", { type: "button", className, onclick }, text);

// Replacing the options closes a list that is open, so they are left alone unless they differ.
export function offer(select, choices, chosen = select.value) {
  const held = [...select.options].map((each) => [each.value, each.textContent]);
  if (JSON.stringify(held) !== JSON.stringify(choices)) select.replaceChildren(...choices.map((choice) => option(...choice)));
  select.value = chosen;
}

// Its content is made when it is first opened: a worksheet can have thousands of lines.
export function onRequest(title, content) {
  const details = element("details", {}, element("summary", {}, title));
  details.addEventListener("toggle", () => details.append(element("div", {}, content())), { once: true });
  return details;
}

export function table(className, headings, rows) {
  const head = headings && element("thead", {}, element("tr", {}, headings.map((text) => element("th", { scope: "col" }, text))));
  return element("div", { className: "scrolls" }, element("table", { className }, head, element("tbody", {}, rows)));
}
