// A file under its message, and the viewer that opens it.

import { byId, drawList, h } from "./dom.js";
import { showDialog } from "./focus.js";
import { close, place } from "./store.js";
import { code, link } from "./text.js";

const size = (file) => `${file.size.toLocaleString()} bytes`;

export const drawFile = (file) =>
  h("div.file", {},
    h("div", {}, link(file.permalink, h("strong", {}, file.title)), " ", h("small", {}, size(file))),
    code(file.text, file.filetype),
    file.cut && link(file.permalink, h("small", {}, "Show the rest")));

export function drawViewer(file) {
  const dialog = byId("viewer");
  dialog.oncancel = (event) => {
    event.preventDefault();
    close("file");
  };
  drawList(dialog, file ? [file] : [], drawContent);
  showDialog(dialog, Boolean(file));
}

function drawContent(file) {
  const raw = `/files/${file.id}?${new URLSearchParams({ user: place.user })}`;
  return h("div.sheet", {},
    h("h2", { id: "viewer-title" }, file.hidden ? "You cannot see this file" : file.title),
    h("div.scroll", { tabIndex: 0 },
      file.hidden ? "It has not been shared in any conversation that you can see." : code(file.text, file.filetype)),
    h("div.actions", {},
      file.cut && h("small", {}, `This is only the start of its ${size(file)}.`),
      !file.hidden && h("a.button", { href: raw, target: "_blank" }, "Open as plain text"),
      h("button.button", { onclick: () => close("file") }, "Close")));
}
