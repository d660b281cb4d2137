// Where the reader is, which lives in the URL's fragment, and what the server last said about it.

import { toast } from "./dom.js";

const START = { user: "UALICE", channel: "COPS", thread: "", tab: "" };

export const place = { ...START };
export const state = { users: {}, groups: {}, channels: [] };
export const changed = new EventTarget();

let asked = 0;
let shown = 0;

export const nameOf = (id) => state.users[id]?.name ?? (id === "USLACKBOT" ? "Sandbox" : id);

export function go(move) {
  Object.assign(place, move);
  const parts = Object.entries(place).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(parts)}`);
  shown = asked; // answers about the old place are of no use now
  return refresh();
}

async function refresh() {
  const mine = ++asked;
  const response = await fetch(`/state?${new URLSearchParams(place)}`).catch(() => null);
  if (response?.status === 404) {
    // The channel is given up first, so that a link to an unknown one does not change who the reader is.
    if (place.channel !== START.channel) return go({ ...START, user: place.user });
    if (place.user !== START.user) return go(START);
  }
  const fresh = response?.ok && (await response.json());
  if (!fresh || mine <= shown) return;
  shown = mine;
  Object.assign(state, fresh);
  place.channel = fresh.channel;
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
  const follow = () =>
    go({ thread: "", tab: "", ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });
  document.addEventListener("visibilitychange", listen);
  addEventListener("hashchange", follow);
  listen();
  return follow();
}
