// The modal that the app has opened for this person, if any.

import { drawBlocks } from "./blocks.js";
import { byId, drawList, h } from "./dom.js";
import { showDialog } from "./focus.js";
import { act } from "./store.js";

const dialog = byId("modal");
const typed = new Map(); // Slack keeps what was typed into an input whose ids an update leaves alone

const fieldsOf = (form) => [...form.querySelectorAll("[name]")];
const valueOf = (field) => (field.multiple ? [...field.selectedOptions].map((option) => option.value) : field.value);

dialog.oncancel = (event) => {
  event.preventDefault(); // there may be another view under this one
  act("close-modal");
};

export function drawModal(modal) {
  const { errors, ...view } = modal ?? {};
  if (!modal) typed.clear();
  drawList(dialog, modal ? [view] : [], drawForm);
  showDialog(dialog, Boolean(modal));
  for (const field of fieldsOf(dialog)) {
    const error = Object.hasOwn(errors, field.name) ? errors[field.name] : "";
    const note = field.parentNode.querySelector(".error");
    if (note.textContent !== error) note.textContent = error;
    field.ariaInvalid = String(Boolean(error));
  }
}

function drawForm(view) {
  const idOf = (field) => `${view.id} ${field.dataset.key}`;
  const oninput = ({ target }) => typed.set(idOf(target), valueOf(target));
  const form = h("form.sheet", { onsubmit: submit, oninput },
    h("h2", { id: "modal-title" }, view.title.text),
    h("div.scroll", {}, drawBlocks(view.blocks, { view: "modal" })),
    h("div.actions", {},
      h("button.button", { type: "button", onclick: () => act("close-modal") }, view.close?.text ?? "Close"),
      view.submit && h("button.button.primary", {}, view.submit.text)));
  for (const field of fieldsOf(form).filter((each) => typed.has(idOf(each)))) {
    const value = typed.get(idOf(field));
    if (field.multiple) for (const option of field.options) option.selected = value.includes(option.value);
    else field.value = value;
  }
  return form;
}

async function submit(event) {
  event.preventDefault();
  if (dialog.ariaBusy) return;
  const fields = fieldsOf(event.target);
  dialog.ariaBusy = "true";
  const answer = await act("submit", { values: Object.fromEntries(fields.map((each) => [each.name, valueOf(each)])) });
  dialog.ariaBusy = null;
  fields.find((field) => Object.hasOwn(answer?.errors ?? {}, field.name))?.focus();
}
