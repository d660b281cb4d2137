// The page's frame: sidebar, channel, thread, Home and the two composers.

import { drawBlocks } from "./blocks.js";
import { byId, drawList, h, submitOnEnter, toast } from "./dom.js";
import { keepDrafts } from "./drafts.js";
import { drawViewer } from "./files.js";
import { focusIfLost, markFocus } from "./focus.js";
import { avatar, drawMessage, openThread } from "./message.js";
import { drawModal } from "./modal.js";
import { act, asPerson, changed, close, connect, go, nameOf, place, state } from "./store.js";

const composer = byId("composer").querySelector("textarea");
const lastRead = new Map();
let readAtStart;
let drawnThread;
let awaitingReplyTo = null;

/** Undefined in a conversation that this person cannot see. */
const here = () => state.channels.find((channel) => channel.id === place.channel);

function titleOf(channel) {
  if (!channel) return "Private conversation";
  if (!channel.dm) return `${channel.private ? "🔒" : "#"} ${channel.name}`;
  return [...channel.people.filter((id) => id !== place.user), state.bot].map(nameOf).join(", ");
}

function drawSidebar() {
  readAtStart ??= state.channels.map((channel) => channel.latest).sort().at(-1);
  const entry = (channel) => {
    const current = channel.id === place.channel && !place.tab;
    const key = `${place.user} ${channel.id}`;
    if (current) lastRead.set(key, channel.latest);
    const unread = channel.latest > (lastRead.get(key) ?? readAtStart);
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
    return h(unread ? "button.unread" : "button", { onclick, ariaCurrent: String(current), dataset: { key: label } },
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
    !place.tab && channel?.member === false && `${bot} is not in this channel`,
    !place.tab && channel?.archived && "Archived",
  ].filter(Boolean).join(" · ");
  byId("huddle").textContent = channel?.huddle ? "End huddle" : "Start huddle";
  byId("huddle").classList.toggle("danger", Boolean(channel?.huddle));
  byId("huddle").hidden = Boolean(place.tab) || !channel || channel.dm || channel.archived;
  composer.placeholder = `Message ${titleOf(channel).replace("# ", "#")}`;
}

/** Follows new messages, unless the reader has scrolled up. */
function drawMessages(list, messages, inThread) {
  const key = `${place.channel} ${inThread ? place.thread : ""}`;
  const arrived = list.dataset.shows !== key;
  const follow = arrived || list.scrollHeight - list.scrollTop - list.clientHeight < 60;
  const items = messages.map((message) => ({
    ...message,
    ...(inThread ? { replies: 0, repliers: [], waiting: false } : { open: message.ts === place.thread }),
    linked: inThread && message.ts === place.message,
    reader: place.user,
  }));
  drawList(list, items, (message) => drawMessage(message, inThread));
  list.dataset.shows = key;
  if (follow) list.scrollTop = list.scrollHeight;
  if (arrived) list.querySelector(".linked")?.scrollIntoView();
}

function drawHome() {
  drawList(byId("home"), [[place.user, state.home?.blocks]], ([, blocks]) =>
    blocks ? drawBlocks(blocks, { view: "home" }) : h("p.context", {}, "The app has put nothing here yet."));
}

function drawSuggestions() {
  const chip = ({ label, text, dm }) => {
    const onclick = async () => {
      if (dm) await visit({ user: dm, channel: state.users[dm].dm, tab: "" });
      Object.assign(composer, { value: text }).focus();
    };
    return h("button", { type: "button", title: text, onclick }, label);
  };
  drawList(byId("suggestions"), state.suggestions, chip);
  byId("ideas").hidden = !state.suggestions.length;
}

function openAnsweredThread() {
  const mine = state.messages.find((message) => message.ts === awaitingReplyTo);
  if (!mine?.repliers.includes(state.bot)) return;
  awaitingReplyTo = null;
  if (!composer.value) openThread(mine.ts);
  // What is being typed keeps the focus, and on a narrow screen the thread would cover it.
  else if (!matchMedia("(max-width: 1000px)").matches) go({ thread: mine.ts });
}

function draw() {
  const channel = here();
  const home = place.tab === "home";
  const restoreFocus = markFocus();
  byId("home").hidden = !home;
  byId("messages").hidden = home || !channel;
  byId("no-access").hidden = home || Boolean(channel);
  byId("writing").hidden = home || !channel || channel.archived;
  byId("thread").hidden = home || !state.thread;
  byId("thread-title").textContent = state.thread?.[0].room ? "Huddle chat" : "Thread";
  byId("thread-note").textContent = titleOf(channel);
  drawSidebar();
  drawHeader(channel);
  drawSuggestions();
  drawMessages(byId("messages"), state.messages, false);
  drawMessages(byId("replies"), state.thread ?? [], true);
  drawHome();
  restoreFocus();
  leaveThread();
  const restoreInDialog = markFocus();
  drawModal(state.modal);
  drawViewer(state.file);
  restoreInDialog();
  openAnsweredThread();
  if (state.gone && place.message) {
    toast("That message has been deleted.");
    go({ message: "" });
  }
}

/** When a thread has closed, the focus goes back to its first message. */
function leaveThread() {
  if (drawnThread && !state.thread) {
    const root = byId("messages").querySelector(`[data-ts="${drawnThread}"]`);
    focusIfLost(root?.querySelector(".replies") ?? root ?? composer);
  }
  drawnThread = state.thread?.[0].ts;
}

async function visit(move) {
  awaitingReplyTo = null;
  await go({ thread: "", message: "", ...move });
  if (place.tab === "home") act("open-home");
}

function wireComposer(form, inThread) {
  const box = form.querySelector("textarea");
  const takeDraft = keepDrafts(box, inThread);
  box.onkeydown = submitOnEnter;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (!box.value.trim()) return;
    const { text, putBack } = takeDraft();
    const list = byId(inThread ? "replies" : "messages");
    list.scrollTop = list.scrollHeight;
    const sent = await act("say", { text, thread: inThread ? place.thread : null });
    if (!sent) putBack();
    if (sent?.ts && !inThread) {
      awaitingReplyTo = sent.ts;
      openAnsweredThread();
    }
  };
}

wireComposer(byId("composer"), false);
wireComposer(byId("reply-composer"), true);
byId("who").onchange = (event) => visit(asPerson(event.target.value));
byId("close-thread").onclick = () => close("thread");
byId("try").onclick = () => {
  byId("suggestions").hidden = !byId("suggestions").hidden;
  byId("try").ariaExpanded = String(!byId("suggestions").hidden);
};
addEventListener("keydown", (event) => {
  const taken = event.defaultPrevented || event.isComposing || document.querySelector("dialog[open]");
  if (event.key === "Escape" && !taken) close("thread");
});
byId("huddle").onclick = async () => {
  const started = await act(here().huddle ? "end-huddle" : "start-huddle");
  if (started?.ts) openThread(started.ts);
};
changed.addEventListener("change", draw);
await connect();
if (place.tab === "home") act("open-home");
