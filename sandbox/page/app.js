// The page's frame: sidebar, channel, thread, Home and the two composers.

import { drawBlocks } from "./blocks.js";
import { byId, drawList, h, submitOnEnter } from "./dom.js";
import { avatar, drawMessage, openThread } from "./message.js";
import { drawModal } from "./modal.js";
import { act, changed, connect, go, nameOf, place, state } from "./store.js";

const composer = byId("composer").querySelector("textarea");
const replyComposer = byId("reply-composer").querySelector("textarea");
const lastRead = new Map();
const drafts = new Map();
let draftThread = "";
let awaitingReplyTo = null;

const here = () => state.channels.find((channel) => channel.id === place.channel);
const titleOf = (channel) => (channel.dm ? nameOf(state.bot) : `# ${channel.name}`);

function drawSidebar() {
  const entry = (channel) => {
    const current = channel.id === place.channel && !place.tab;
    if (current || !lastRead.has(channel.id)) lastRead.set(channel.id, channel.latest);
    const unread = channel.latest > lastRead.get(channel.id);
    return { id: channel.id, label: titleOf(channel), current, unread, huddle: Boolean(channel.huddle) };
  };
  const entries = [
    { heading: "Channels" },
    ...state.channels.filter((channel) => !channel.dm).map(entry),
    { heading: "Direct messages" },
    ...state.channels.filter((channel) => channel.dm).map(entry),
    { heading: "Apps" },
    { label: "App Home", current: place.tab === "home" },
  ];
  drawList(byId("places"), entries, ({ heading, id, label, current, unread, huddle }) => {
    if (heading) return h("h2", {}, heading);
    const onclick = () => visit(id ? { channel: id, tab: "" } : { tab: "home" });
    return h(unread ? "button.unread" : "button", { onclick, ariaCurrent: String(current) },
      label, huddle && h("span", { title: "A huddle is on" }, "🎧"));
  });
  const people = Object.entries(state.users).filter(([, { role }]) => !["app", "deactivated"].includes(role));
  drawList(byId("who"), people, ([value, { name, role }]) => h("option", { value }, `${name} (${role})`));
  byId("who").value = place.user;
  drawList(byId("my-avatar"), [place.user], avatar);
}

function drawHeader(channel) {
  const bot = nameOf(state.bot);
  byId("title").textContent = place.tab ? `${bot} Home` : titleOf(channel);
  byId("note").textContent = [
    !state.online && `${bot} is not connected`,
    !place.tab && !channel.member && `${bot} is not in this channel`,
    !place.tab && channel.archived && "Archived",
  ].filter(Boolean).join(" · ");
  byId("huddle").textContent = channel.huddle ? "End huddle" : "Start huddle";
  byId("huddle").classList.toggle("danger", Boolean(channel.huddle));
  byId("huddle").hidden = Boolean(place.tab) || channel.dm || channel.archived;
  composer.placeholder = `Message ${titleOf(channel).replace("# ", "#")}`;
}

/** Follows new messages, unless the reader has scrolled up. */
function drawMessages(list, messages, inThread) {
  const key = `${place.channel} ${inThread ? place.thread : ""}`;
  const follow = list.dataset.key !== key || list.scrollHeight - list.scrollTop - list.clientHeight < 60;
  const items = messages.map((message) => ({
    ...message,
    ...(inThread ? { replies: 0, repliers: [], waiting: false } : { open: message.ts === place.thread }),
    reader: place.user,
  }));
  drawList(list, items, (message) => drawMessage(message, inThread));
  list.dataset.key = key;
  if (follow) list.scrollTop = list.scrollHeight;
}

function drawHome() {
  drawList(byId("home"), [[place.user, state.home?.blocks]], ([, blocks]) =>
    blocks ? drawBlocks(blocks, { view: "home" }) : h("p.context", {}, "The app has put nothing here yet."));
}

function drawSuggestions() {
  const chip = ({ label, text }) => {
    const onclick = () => Object.assign(composer, { value: text }).focus();
    return h("button", { type: "button", title: text, onclick }, label);
  };
  drawList(byId("suggestions"), state.suggestions, chip);
}

/** A draft stays with its thread: a "yes" must not follow the reader into another one. */
function swapDraft() {
  if (draftThread === place.thread) return;
  drafts.set(draftThread, replyComposer.value);
  draftThread = place.thread;
  replyComposer.value = drafts.get(draftThread) ?? "";
}

function openAnsweredThread() {
  const mine = state.messages.find((message) => message.ts === awaitingReplyTo);
  if (!mine?.repliers.includes(state.bot)) return;
  awaitingReplyTo = null;
  if (composer.value) go({ thread: mine.ts }); // the focus stays with what is being typed
  else openThread(mine.ts);
}

function draw() {
  const channel = here();
  const home = place.tab === "home";
  byId("home").hidden = !home;
  byId("messages").hidden = home;
  byId("writing").hidden = home || channel.archived;
  byId("thread").hidden = home || !state.thread;
  byId("thread-title").textContent = state.thread?.[0].room ? "Huddle chat" : "Thread";
  byId("thread-note").textContent = titleOf(channel);
  swapDraft();
  drawSidebar();
  drawHeader(channel);
  drawSuggestions();
  drawMessages(byId("messages"), state.messages, false);
  drawMessages(byId("replies"), state.thread ?? [], true);
  drawHome();
  drawModal(state.modal);
  openAnsweredThread();
}

async function visit(move) {
  await go({ thread: "", ...move });
  if (place.tab === "home") act("open-home");
}

function wireComposer(form, inThread) {
  const box = form.querySelector("textarea");
  box.onkeydown = submitOnEnter;
  form.onsubmit = async (event) => {
    event.preventDefault();
    const text = box.value;
    if (!text.trim()) return;
    box.value = "";
    byId(inThread ? "replies" : "messages").dataset.key = ""; // scrolls to the end
    const sent = await act("say", { text, thread: inThread ? place.thread : null });
    if (!sent) box.value ||= text;
    if (sent?.ts && !inThread) {
      awaitingReplyTo = sent.ts;
      openAnsweredThread();
    }
  };
}

wireComposer(byId("composer"), false);
wireComposer(byId("reply-composer"), true);
byId("who").onchange = (event) => visit({ user: event.target.value, thread: place.thread });
byId("close-thread").onclick = () => go({ thread: "" });
byId("huddle").onclick = async () => {
  const started = await act(here().huddle ? "end-huddle" : "start-huddle");
  if (started?.ts) openThread(started.ts);
};
changed.addEventListener("change", draw);
await connect();
if (place.tab === "home") act("open-home");
