// Where the reader is, which lives in the URL's fragment, and what the server last said about it.

import { toast } from "./dom.js";

const CLOSED = { thread: "", message: "", tab: "", file: "" };
const START = { user: "UALICE", channel: "COPS", ...CLOSED };

export const place = { ...START };
export const state = { users: {}, groups: {}, channels: [] };
export const changed = new EventTarget();

let asked = 0;
let shown = 0;

export const nameOf = (id) => state.users[id]?.name ?? (id === "USLACKBOT" ? "Sandbox" : id);

/** Opening a thread or a file, or going elsewhere, is a step that Back undoes. */
export function go(move) {
  const opened = ["thread", "file"].find((layer) => move[layer] && !place[layer]);
  const left = ["channel", "tab"].some((part) => part in move && move[part] !== place[part]);
  return arrive(move, opened || left ? { opened } : null);
}

export function close(layer) {
  if (!place[layer]) return;
  const stepBack = history.state?.opened === layer;
  arrive(layer === "thread" ? { thread: "", message: "" } : { file: "" }, null, !stepBack);
  if (stepBack) history.back();
}

/** Where another person would be: the same place, except that each has their own DM. */
export function asPerson(user, from = place) {
  const inDm = user !== from.user && from.channel === state.users[from.user]?.dm;
  return { ...from, user, ...(inDm && { channel: state.users[user].dm, thread: "", message: "" }) };
}

function arrive(move, step, record = true) {
  Object.assign(place, move);
  const url = `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
  if (step) history.pushState(step, "", url);
  else if (record) history.replaceState(history.state ?? {}, "", url);
  changed.dispatchEvent(new Event("move"));
  shown = asked; // answers about the old place are of no use now
  return refresh();
}

/** Goes where the address says. */
function follow(event) {
  const wanted = { ...place, ...CLOSED, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  // Back and Forward change the place, but never the person.
  if (history.state) return arrive(event ? asPerson(place.user, wanted) : wanted);
  const { thread, message, file } = wanted;
  const arrived = arrive({ ...wanted, thread: "", message: "", file: "" });
  return thread || file ? go({ thread, message, file }) : arrived;
}

async function refresh() {
  const mine = ++asked;
  const response = await fetch(`/state?${new URLSearchParams(place)}`).catch(() => null);
  if (response?.status === 404) {
    // The channel is given up first, so that a link to an unknown one does not change who the reader is.
    if (place.channel !== START.channel) return arrive({ ...START, user: place.user });
    if (place.user !== START.user) return arrive(START);
  }
  const fresh = response?.ok && (await response.json());
  if (!fresh || mine <= shown) return;
  shown = mine;
  Object.assign(state, fresh);
  changed.dispatchEvent(new Event("change"));
}

/** Does something as the chosen person. Resolves to null after showing why it failed. */
export async function act(action, details = {}) {
  try {
    const response = await fetch(`/act/${action}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ user: place.user, channel: place.channel, ...details }),
    });
    const answer = await response.json();
    if (response.ok) return answer;
    toast(answer.problem);
  } catch {
    toast("The sandbox is not running.");
  }
  return null;
}

export function connect() {
  let feed;
  // Browsers allow six connections to a host, so a hidden tab gives its feed up.
  const listen = () => {
    feed?.close();
    if (document.hidden) return;
    feed = new EventSource("/changes");
    feed.onmessage = refresh;
    feed.onerror = () => toast("The sandbox is not running.");
  };
  document.addEventListener("visibilitychange", listen);
  addEventListener("popstate", follow);
  listen();
  return follow();
}
