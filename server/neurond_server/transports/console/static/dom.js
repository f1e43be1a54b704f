// Puts the server's HTML into the document. Users' text was escaped there; here it only goes in textContent.

export const $ = (selector, within = document) => within.querySelector(selector);

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

export function replace(element, html) {
  element.replaceChildren(parse(html));
}

/** Like `replace`, but changes only what differs, so focus, typing, selections and open folds survive. */
export function update(element, html) {
  updateChildren(element, parse(html));
}

const isAlike = (one, other) => one.nodeName === other.nodeName && one.id === other.id;

function updateChildren(parent, wanted) {
  const ids = new Set([...wanted.children].map((child) => child.id));
  for (const child of [...parent.children]) if (child.id && !ids.has(child.id)) child.remove();
  let next = parent.firstChild;
  for (const node of [...wanted.childNodes]) {
    let match = next;
    while (match && node.nodeType === Node.ELEMENT_NODE && !isAlike(match, node)) match = match.nextSibling;
    if (!match || !isAlike(match, node)) {
      parent.insertBefore(node, next);
      continue;
    }
    while (next !== match) next = removed(next);
    next = match.nextSibling;
    updateNode(match, node);
  }
  while (next) next = removed(next);
}

/** Removes a node, and gives the one after it. */
function removed(node) {
  const after = node.nextSibling;
  node.remove();
  return after;
}

function updateNode(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  for (const { name } of [...node.attributes]) {
    if (!wanted.hasAttribute(name) && name !== "open" && name !== "tabindex") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  if (!node.hasAttribute("data-kept")) updateChildren(node, wanted);
}

let messageTimer;

/** Shows a line at the foot of the window. One that is no error goes away after a while. */
export function tell(text, { isError = false } = {}) {
  clearTimeout(messageTimer);
  $("#message").textContent = text;
  $("#message").classList.toggle("error", isError);
  if (!isError) messageTimer = setTimeout(() => ($("#message").textContent = ""), 5000);
}

/** An error as a sentence. A field's name, such as learning_rate, keeps its case. */
export const sentence = ({ message }) => `${message.replace(/^(?!\w*_)./, (first) => first.toUpperCase())}.`;

export function complain(error) {
  if (error.name !== "AbortError") tell(sentence(error), { isError: true });
}

/** Gives a signal for each new attempt at something, and aborts the attempt before. */
export function latestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

export function debounced(action, milliseconds = 200) {
  let timer;
  return (...values) => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds, ...values);
  };
}
