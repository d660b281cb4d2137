// Keeps the keyboard's place when the node that had the focus is redrawn.

const lost = () => document.activeElement === document.body || !document.activeElement.checkVisibility();
const withKey = (scope, key) => [...scope.querySelectorAll("[data-key]")].filter((node) => node.dataset.key === key);

/** Notes where the focus is. The result puts it back there, or nearby, if it has been lost since. */
export function markFocus() {
  const node = document.activeElement;
  const list = node.closest("dialog") ?? node.closest(".scroll, #places, #suggestions");
  if (!list) return () => {};
  const { key, role } = node.dataset;
  const ts = node.closest(".message")?.dataset.ts;
  const block = node.closest(".blocks > *");
  const index = block && [...block.parentNode.children].indexOf(block);
  const withRole = (scope) => [...scope.querySelectorAll("[data-role]")].filter((each) => each.dataset.role === role);
  const alone = withRole(list).length === 1;

  // It never moves to another answer's button, where a second Enter would approve something unread.
  const nearest = () => {
    if (node.isConnected) return node;
    const scope = ts ? list.querySelector(`[data-ts="${ts}"]`) : list;
    if (!scope) return list;
    const heirs = alone ? withRole(scope) : [];
    const sameRow = !ts && block && scope.querySelector(".blocks")?.children[index];
    return withKey(scope, key)[0] ?? (heirs.length === 1 ? heirs[0] : sameRow || scope);
  };
  return () => {
    if (!lost()) return;
    const target = nearest();
    if (target.tabIndex < 0) target.tabIndex = -1;
    target.focus({ preventScroll: true });
  };
}

export function focusIfLost(node) {
  if (lost()) node?.focus();
}

const returns = new WeakMap();

/** A browser gives the focus back to what opened a dialog, but only if that has not been redrawn. */
export function showDialog(dialog, open) {
  if (open && !dialog.open) {
    returns.set(dialog, markFocus());
    dialog.showModal();
  } else if (!open && dialog.open) {
    dialog.close();
    returns.get(dialog)();
  }
}
