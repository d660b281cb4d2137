// Block Kit, as DOM nodes.

import { h } from "./dom.js";
import { act, state } from "./store.js";
import { asReader, emoji, formatDate, link, markdown, mrkdwn, reference, withEmoji } from "./text.js";

const STYLE_TAGS = { code: "code", bold: "strong", italic: "em", strike: "s" };
const RUN_TAGS = { rich_text_section: "div", rich_text_preformatted: "pre", rich_text_quote: "blockquote" };

const LEAVES = {
  text: (leaf) => leaf.text,
  link: (leaf) => link(leaf.url, leaf.text ?? leaf.url),
  emoji: (leaf) => emoji(leaf.name),
  user: (leaf) => reference(`@${leaf.user_id}`),
  channel: (leaf) => reference(`#${leaf.channel_id}`),
  usergroup: (leaf) => reference(`!subteam^${leaf.usergroup_id}`),
  broadcast: (leaf) => reference(`!${leaf.range}`),
  date: (leaf) => formatDate(leaf.timestamp, leaf.format ?? "{date}"),
};

const BLOCKS = {
  header: (block) => h("h3", {}, textOf(block.text)),
  divider: () => h("hr"),
  image: (block) => h("div.context", {}, `[${block.alt_text}]`),
  markdown: (block) => h("div", {}, markdown(block.text)),
  rich_text: (block) => h("div", {}, block.elements.map(richText)),
  context: (block) => h("div.context", {}, block.elements.map((part) => h("span", {}, textOf(part)))),
  actions: (block, target) => h("div.actions", {}, block.elements.map((part) => control(part, block, target))),
  section: (block, target) =>
    h("div.section", {},
      h("div", {},
        block.text && textOf(block.text),
        block.fields && h("div.fields", {}, block.fields.map((field) => h("div", {}, textOf(field))))),
      block.accessory && control(block.accessory, block, target)),
  input: (block) =>
    h("label.input", {},
      h("strong", {}, block.label.text, block.optional && h("small", {}, " (optional)")),
      Object.assign(field(block.element), { name: block.block_id, required: !block.optional }),
      block.hint && h("small", {}, block.hint.text)),
};

/** `target` says where a click happened: {ts} in a message, {view} in Home or a modal. */
export const drawBlocks = (blocks, target) =>
  h("div.blocks", {}, blocks.map((block) => BLOCKS[block.type](block, target)));

function textOf(object) {
  return object.type === "mrkdwn" ? mrkdwn(object.text) : withEmoji(object.text ?? object.alt_text ?? "");
}

function richText(run) {
  if (run.type === "rich_text_list") {
    return h(run.style === "ordered" ? "ol" : "ul", {}, run.elements.map((item) => h("li", {}, richText(item))));
  }
  const styled = (leaf) =>
    Object.entries(STYLE_TAGS).reduce(
      (node, [style, tag]) => (leaf.style?.[style] ? h(tag, {}, node) : node),
      LEAVES[leaf.type](leaf),
    );
  return h(RUN_TAGS[run.type], {}, run.elements.map(styled));
}

function control(element, block, target) {
  if (element.type !== "button") return h("span.context", {}, `[${element.alt_text ?? element.type}]`);
  const press = async () => {
    if (element.confirm && !confirm(`${element.confirm.title.text}\n\n${element.confirm.text.text}`)) return;
    if (/^https?:\/\//i.test(element.url ?? "")) open(asReader(element.url), "_blank", "noopener");
    button.disabled = true;
    const which = { block: block.block_id, button: element.action_id ?? element.text.text, value: element.value };
    await act("click", { ...target, ...which });
    button.disabled = false;
  };
  const look = element.style ? `button.button.${element.style}` : "button.button";
  const button = h(look, { type: "button", onclick: press }, textOf(element.text));
  return button;
}

function field(element) {
  const choices = choicesOf(element);
  const initial = Object.entries(element).find(([key]) => key.startsWith("initial_"))?.[1] ?? "";
  if (!choices) {
    const type = { number_input: "number", datepicker: "date", timepicker: "time" }[element.type] ?? "text";
    const common = { value: initial, placeholder: element.placeholder?.text ?? "" };
    return element.multiline ? h("textarea", { ...common, rows: 3 }) : h("input", { ...common, type });
  }
  const multiple = element.type.startsWith("multi_") || element.type === "checkboxes";
  const picked = [initial].flat().map((choice) => choice.value ?? choice);
  const offered = multiple ? choices : [["", element.placeholder?.text ?? "Choose…"], ...choices];
  return h("select", { multiple },
    offered.map(([value, label]) => h("option", { value, selected: picked.includes(value) }, label)));
}

function choicesOf(element) {
  if (element.type.endsWith("users_select")) return Object.entries(state.users).map(([id, user]) => [id, user.name]);
  if (/(channels|conversations)_select$/.test(element.type)) {
    return state.channels.filter((channel) => !channel.dm).map((channel) => [channel.id, `#${channel.name}`]);
  }
  const options = element.options ?? element.option_groups?.flatMap((group) => group.options);
  return options?.map((option) => [option.value, option.text.text]);
}
