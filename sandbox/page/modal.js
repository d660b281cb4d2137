// The modal that the app has opened for this person, if any.

import { drawBlocks } from "./blocks.js";
import { byId, drawList, h } from "./dom.js";
import { act } from "./store.js";

export function drawModal(view) {
  const dialog = byId("modal");
  drawList(dialog, view ? [view] : [], drawForm);
  dialog.oncancel = () => act("close-modal");
  if (!view) dialog.close();
  else if (!dialog.open) dialog.showModal();
}

function drawForm(view) {
  return h("form", { onsubmit: submit },
    h("h2", {}, view.title.text),
    drawBlocks(view.blocks, { view: "modal" }),
    h("div.actions", {},
      h("button.button", { type: "button", onclick: () => act("close-modal") }, view.close?.text ?? "Close"),
      view.submit && h("button.button.primary", {}, view.submit.text)));
}

async function submit(event) {
  event.preventDefault();
  const form = event.target;
  const fields = [...form.querySelectorAll("[name]")];
  const valueOf = (field) => (field.multiple ? [...field.selectedOptions].map((o) => o.value) : field.value);
  const answer = await act("submit", { values: Object.fromEntries(fields.map((f) => [f.name, valueOf(f)])) });
  form.querySelectorAll(".error").forEach((error) => error.remove());
  for (const field of fields) {
    const error = answer?.errors?.[field.name];
    if (error) field.after(h("small.error", { role: "alert" }, error));
  }
}
