// One message: its author, content, reactions, replies and tools.

import { drawBlocks } from "./blocks.js";
import { byId, h, submitOnEnter } from "./dom.js";
import { drawFile } from "./files.js";
import { act, go, nameOf, place, state } from "./store.js";
import { asTyped, emoji, formatDate, mrkdwn } from "./text.js";

const QUICK_REACTIONS = ["white_check_mark", "x", "+1", "-1"];
const edits = new Map(); // unsaved, so that they outlast a redraw of their message
const editKey = (message, inThread) => `${place.user} ${message.ts} ${inThread}`;

// A tap counts as a hover just before it counts as a click. If hovering showed the tools, the same tap would press one.
for (const type of ["pointerover", "pointerdown", "pointermove"]) {
  addEventListener(type, (event) => document.body.classList.toggle("mouse", event.pointerType === "mouse"), true);
}
addEventListener("click", ({ target }) => {
  const tapped = target.closest("a, button, summary, textarea") ? null : target.closest(".message");
  for (const other of document.querySelectorAll(".tapped")) if (other !== tapped) other.classList.remove("tapped");
  tapped?.classList.add("tapped");
});

export function avatar(id) {
  if (id === state.bot) return h("img.avatar", { src: "/page/icon.svg", alt: "" });
  const node = h("span.avatar", { ariaHidden: "true" }, nameOf(id)[0]);
  const index = Object.keys(state.users).indexOf(id);
  node.style.background = index < 0 ? "#667085" : `hsl(${(255 + index * 127) % 360} 48% 46%)`;
  return node;
}

export async function openThread(ts) {
  await go({ thread: ts, message: "" });
  byId("reply-composer").querySelector("textarea").focus();
}

export function drawMessage(message, inThread) {
  const content = h("div.content", {}, contentOf(message), message.files.map(drawFile));
  const role = state.users[message.user]?.role;
  const node = h("article.message", { tabIndex: 0 },
    message.room ? h("span.avatar.huddle", {}, "🎧") : avatar(message.user),
    h("div.body", {},
      h("div.byline", {},
        h("strong", {}, message.room ? "Huddle" : nameOf(message.user)),
        ["app", "guest", "external"].includes(role) && h("span.badge", {}, role),
        h("time", {}, formatDate(message.ts, "{time}")),
        message.edited && role !== "app" && h("span", {}, "(edited)"),
        message.ephemeral && h("span", {}, "Only visible to you")),
      content,
      reactions(message),
      !inThread && replies(message)),
    !message.ephemeral && !message.deleted && tools(message, content, inThread));
  node.classList.toggle("ephemeral", message.ephemeral);
  node.classList.toggle("open", Boolean(message.open));
  node.classList.toggle("linked", Boolean(message.linked));
  node.dataset.ts = message.ts;
  if (edits.has(editKey(message, inThread)) && !message.deleted) edit(message, content, inThread);
  return node;
}

function contentOf(message) {
  const { room, blocks } = message;
  if (room) return room.has_ended ? "The huddle has ended." : `${nameOf(room.created_by)} started a huddle.`;
  return blocks.length ? drawBlocks(blocks, { ts: message.ts }) : mrkdwn(message.text);
}

function reactions(message) {
  const pills = Object.entries(message.reactions).map(([name, users]) =>
    h(users.includes(place.user) ? "button.reaction.mine" : "button.reaction",
      { title: users.map(nameOf).join(", "), dataset: { key: name }, onclick: () => act("react", { ts: message.ts, name }) },
      `${emoji(name)} ${users.length}`));
  return pills.length > 0 && h("div.reactions", {}, pills);
}

function replies(message) {
  const card = message.blocks.length > 0 && !message.ephemeral;
  if (!message.replies && !message.room && !card) return null;
  const count = message.replies === 1 ? "1 reply" : `${message.replies} replies`;
  return h("button.replies", { onclick: () => openThread(message.ts), dataset: { key: "replies" } },
    message.repliers.slice(0, 4).map(avatar),
    h("span", {}, message.replies ? count : message.room ? "Open its chat" : "Open thread"),
    message.waiting && h("span.waiting", {}, "Needs an answer"));
}

function tools(message, content, inThread) {
  const { ts } = message;
  const tool = (label, title, onclick) => h("button", { title, ariaLabel: title, onclick, dataset: { key: title } }, label);
  return h("div.tools", {},
    QUICK_REACTIONS.map((name) => tool(emoji(name), `React with ${name}`, () => act("react", { ts, name }))),
    !inThread && tool("Reply", "Reply in thread", () => openThread(ts)),
    message.user === place.user && [
      tool("Edit", "Edit message", () => edit(message, content, inThread)?.focus()),
      tool("Delete", "Delete message", () => act("delete", { ts })),
    ]);
}

/** Puts a text box in place of the content, and returns it. */
function edit(message, content, inThread) {
  if (!content.parentNode) return null;
  const key = editKey(message, inThread);
  if (!edits.has(key)) edits.set(key, asTyped(message.text));
  const close = () => {
    edits.delete(key);
    form.closest(".message")?.focus();
    form.replaceWith(content);
  };
  const onkeydown = (event) => {
    if (event.key !== "Escape") return submitOnEnter(event);
    event.preventDefault(); // so that the thread stays open
    close();
  };
  const box = h("textarea", { value: edits.get(key), rows: 1, ariaLabel: "New text", dataset: { key }, onkeydown });
  box.oninput = () => edits.set(key, box.value);
  const onsubmit = async (event) => {
    event.preventDefault();
    edits.delete(key); // first, since the redraw may come before the answer
    if (await act("edit", { ts: message.ts, text: box.value })) close();
  };
  const form = h("form.composer", { onsubmit }, box,
    h("button.button", { type: "button", onclick: close }, "Cancel"),
    h("button.button.primary", {}, "Save"));
  content.replaceWith(form);
  return box;
}
