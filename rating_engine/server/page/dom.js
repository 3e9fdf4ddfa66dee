// Strings become text nodes, so nothing from a plan or a policy is ever read as HTML.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

export const option = (value, text = value) => element("option", { value }, text);
