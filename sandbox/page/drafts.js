// A draft stays with its person, channel and thread: a "yes" must not follow the reader anywhere else.

import { changed, place } from "./store.js";

/** Returns a function that empties the box, and gives its text and a way to put that back where it was written. */
export function keepDrafts(box, inThread) {
  const drafts = new Map();
  const here = () => `${place.user} ${place.channel} ${inThread ? place.thread : ""}`;
  let owner = here();
  changed.addEventListener("move", () => {
    if (owner === here()) return;
    drafts.set(owner, box.value);
    owner = here();
    box.value = drafts.get(owner) ?? "";
  });
  return () => {
    const [text, writtenAt] = [box.value, owner];
    box.value = "";
    const putBack = () => {
      if (owner === writtenAt) box.value ||= text;
      else drafts.set(writtenAt, drafts.get(writtenAt) || text);
    };
    return { text, putBack };
  };
}
