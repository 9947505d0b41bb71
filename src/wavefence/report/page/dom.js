// Building elements. Strings become text nodes, so nothing from the input is ever read as markup.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(byId("lanes").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const titled = (made, title) => Object.assign(made, { title });
const button = (className, text, onclick) => Object.assign(element("button", className, text), { onclick });
const joined = (items, separator) => items.flatMap((item) => [separator, item]).slice(1);
const baseName = (path) => path.split(/[\\/]/).at(-1);
const numeral = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${numeral(number)} ${noun}${number === 1 ? "" : "s"}`;

// `replaceChildren(...many)` overflows the stack.
function fill(parent, children) {
  const fragment = new DocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}
