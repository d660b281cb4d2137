// Slack's mrkdwn and standard Markdown, as DOM nodes.

import { h } from "./dom.js";
import { go, nameOf, place, state } from "./store.js";

const EMOJI = {
  white_check_mark: "✅", x: "❌", "+1": "👍", thumbsup: "👍", "-1": "👎", thumbsdown: "👎", eyes: "👀",
  warning: "⚠️", hourglass: "⌛", hourglass_flowing_sand: "⏳", no_entry: "⛔", no_entry_sign: "🚫",
  lock: "🔒", raised_hand: "✋", question: "❓", grey_question: "❔", alarm_clock: "⏰", bell: "🔔",
  stop_sign: "🛑", octagonal_sign: "🛑", wave: "👋", tada: "🎉", rocket: "🚀", robot_face: "🤖",
  speech_balloon: "💬", heavy_check_mark: "✔️", information_source: "ℹ️", headphones: "🎧", gear: "⚙️",
  rotating_light: "🚨", double_vertical_bar: "⏸️", arrow_forward: "▶️", mailbox: "📫", zap: "⚡",
  leftwards_arrow_with_hook: "↩️", heavy_multiplication_x: "✖️", ballot_box_with_check: "☑️",
  raising_hand: "🙋", paperclip: "📎", inbox_tray: "📥", pencil2: "✏️", memo: "📝", link: "🔗", scroll: "📜",
  page_facing_up: "📄", pushpin: "📌", key: "🔑", unlock: "🔓", arrows_counterclockwise: "🔄", boom: "💥",
  red_circle: "🔴", exclamation: "❗", palm_tree: "🌴", fast_forward: "⏩", arrow_left: "⬅️", arrow_right: "➡️",
};

export const emoji = (name) => (Object.hasOwn(EMOJI, name) ? EMOJI[name] : `:${name}:`);
export const withEmoji = (text) => text.replace(/:([\w+-]+):(?::skin-tone-\d:)?/g, (_, name) => emoji(name));

const decode = (text) => text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");

const PERMALINK = /^http:\/\/(?:127\.0\.0\.1|localhost):\d+(\/archives\/\w+\/p\d+|\/files\/\w+\/(\w+)\/[^/?#]+)(\?[^#]*)?$/;

/** A permalink may open in a new tab, which has to be told who the reader is. */
function asReader(url) {
  const [, path, , query] = url.match(PERMALINK) ?? [];
  if (!path) return url;
  const parameters = new URLSearchParams(query);
  parameters.set("user", place.user);
  return `${path}?${parameters}`;
}

/** A file opens over the conversation, and anything else in a new tab. */
export function openLink(url) {
  const file = url.match(PERMALINK)?.[2];
  if (file) go({ file });
  else if (/^https?:\/\//i.test(url)) open(asReader(url), "_blank", "noopener");
}

export function link(url, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(url)) return label;
  const onclick = (event) => {
    if (!url.match(PERMALINK)?.[2] || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    openLink(url);
  };
  return h("a", { href: asReader(url), target: "_blank", rel: "noopener noreferrer", onclick, dataset: { key: url } }, label);
}

const DIFF_LINES = { "+": "span.added", "-": "span.removed", "@": "span.hunk" };

/** Like Slack, it colours code only when told the language. */
export function code(text, language) {
  if (language !== "diff") return h("pre", {}, text);
  return h("pre.diff", {}, text.split(/(?<=\n)/).map((line) => h(DIFF_LINES[line[0]] ?? "span", {}, line)));
}

export function formatDate(seconds, format) {
  const date = new Date(seconds * 1000);
  const midnight = (day) => new Date(day).setHours(0, 0, 0, 0);
  const days = Math.round((midnight(date) - midnight(Date.now())) / 864e5);
  const show = (options) => date.toLocaleString(undefined, options);
  const tokens = {
    date_num: date.toLocaleDateString("sv"),
    date: show({ dateStyle: "long" }),
    date_short: show({ dateStyle: "medium" }),
    date_long: show({ dateStyle: "full" }),
    time: show({ timeStyle: "short" }),
    time_secs: show({ timeStyle: "medium" }),
    ago: new Intl.RelativeTimeFormat().format(Math.round((date - Date.now()) / 6e4), "minute"),
  };
  const near = ["yesterday", "today", "tomorrow"][days + 1];
  return format.replace(/\{(\w+?)(_pretty)?\}/g, (all, name, pretty) => (pretty && near) || tokens[name] || all);
}

/** What stands between < and >: a person, a channel, a group, a date or a link. */
export function reference(inside) {
  const [target, ...rest] = inside.split("|");
  const label = decode(rest.join("|"));
  const mention = (text, mine) => h(mine ? "span.mention.mine" : "span.mention", {}, text);
  const [kind, id, format] = target.split("^");
  if (target[0] === "@") return mention(`@${nameOf(target.slice(1))}`, target.slice(1) === place.user);
  if (target[0] === "#") {
    const channel = state.channels.find(({ id }) => id === target.slice(1));
    return mention(channel ? `#${channel.name}` : "🔒 private channel");
  }
  if (kind === "!subteam") return mention(`@${state.groups[id]?.handle ?? id}`, state.groups[id]?.mine);
  if (kind === "!date") return format && /^\d+$/.test(id) ? formatDate(id, decode(format)) : label;
  if (target[0] === "!") return mention(`@${target.slice(1)}`, true);
  return link(decode(target), label || decode(target));
}

/** Applies whichever rule matches first in the text, again and again. */
function scan(text, rules, plain) {
  const pattern = new RegExp(rules.map(([rule]) => `(${rule.source})`).join("|"), "gu");
  const nodes = [];
  let at = 0;
  for (const match of text.matchAll(pattern)) {
    const [, build] = rules[match.slice(1).findIndex((group) => group !== undefined)];
    nodes.push(plain(text.slice(at, match.index)), build(match[0]));
    at = match.index + match[0].length;
  }
  return [...nodes, plain(text.slice(at))];
}

// A reference is skipped whole, since a date's format has underscores in it.
const marked = (mark) =>
  new RegExp(`(?<![\\p{L}\\p{N}])${mark}(?!\\s)(?:<[^<>\\n]*>|[^<\\n])+?(?<!\\s)${mark}(?![\\p{L}\\p{N}])`, "u");
const inner = (text, width = 1) => text.slice(width, -width);
const fenced = (text, language) => code(text.replace(/^\n|\n$/g, ""), language);

const MRKDWN = [
  [/\n?```[^]+?```\n?/, (text) => fenced(decode(inner(text.trim(), 3)))],
  [/`[^`\n]+`/, (text) => h("code", {}, decode(inner(text)))],
  [/(?<![^\n])(?:&gt;|>).*\n?/, (line) => h("blockquote", {}, mrkdwn(line.replace(/^(&gt;|>) ?|\n$/g, "")))],
  [/<[^<>\s][^<>\n]*>/, (text) => reference(inner(text))],
  [marked("\\*"), (text) => h("strong", {}, mrkdwn(inner(text)))],
  [marked("_"), (text) => h("em", {}, mrkdwn(inner(text)))],
  [marked("~"), (text) => h("s", {}, mrkdwn(inner(text)))],
];

export const mrkdwn = (text) => scan(text, MRKDWN, (rest) => withEmoji(decode(rest)));

const MARKDOWN = [
  [/\n?```[^\n`]*\n[^]*?```\n?/, (text) => fenced(text.trim().slice(0, -3).replace(/^.*/, ""), text.match(/```(\w*)/)[1])],
  [/\\[\\`*_~#<>&[\]()-]/, (text) => text[1]],
  [/`[^`\n]+`/, (text) => h("code", {}, inner(text))],
  [/(?<![^\n])#{1,6} .*\n?/, (line) => h("h3", {}, markdown(line.replace(/^#+ /, "").trim()))],
  [/(?<![^\n])>.*\n?/, (line) => h("blockquote", {}, markdown(line.slice(1).trim()))],
  [/(?<![^\n]) *[-*] /, (bullet) => bullet.replace(/[-*]/, "•")],
  [/\[[^\]\n]+\]\([^)\s]+\)/, (text) => link(...inner(text).split("](").reverse())],
  [/<[@#!][^<>\n]+>/, (text) => reference(inner(text))],
  [marked("\\*\\*"), (text) => h("strong", {}, markdown(inner(text, 2)))],
  [marked("~~"), (text) => h("s", {}, markdown(inner(text, 2)))],
  [marked("[*_]"), (text) => h("em", {}, markdown(inner(text)))],
];

export const markdown = (text) => scan(text, MARKDOWN, (rest) => withEmoji(decode(rest)));

/** Back to what a person would type, for editing. */
export const asTyped = (text) =>
  scan(text, [[/<[^<>]+>/, (token) => h("span", {}, reference(inner(token))).textContent]], decode).join("");
