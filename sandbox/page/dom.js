// Every node is built here, from strings that become text nodes. Nothing is ever parsed as HTML.

export const byId = (id) => document.getElementById(id);

/** h("button.primary", {onclick}, "Go"). Children that are false, null or "" are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { dataset, ...rest } = properties ?? {};
  const node = Object.assign(document.createElement(tag), rest);
  Object.assign(node.dataset, dataset);
  node.classList.add(...classes);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const drawn = new WeakMap();

/** Redraws only the items whose data changed, so that a click, a selection or an edit in progress survives. */
export function drawList(container, items, draw) {
  const before = drawn.get(container) ?? new Map();
  const now = new Map();
  for (const item of items) {
    const key = JSON.stringify(item);
    now.set(key, before.get(key) ?? draw(item));
  }
  for (const [key, node] of before) if (!now.has(key)) node.remove();
  [...now.values()].forEach((node, index) => {
    if (container.children[index] !== node) container.insertBefore(node, container.children[index] ?? null);
  });
  drawn.set(container, now);
}

/** Enter submits, and Shift+Enter breaks the line. */
export function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

let toastTimer;

export function toast(text) {
  const node = byId("toast");
  node.textContent = text;
  node.hidePopover();
  node.showPopover(); // last, so that it is above any dialog
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => node.hidePopover(), 5000);
}
