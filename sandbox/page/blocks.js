// Block Kit, as DOM nodes.

import { h } from "./dom.js";
import { act, state } from "./store.js";
import { code, emoji, formatDate, link, markdown, mrkdwn, openLink, reference, withEmoji } from "./text.js";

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
      field(block.element, {
        name: block.block_id,
        required: !block.optional,
        dataset: { key: `${block.block_id} ${block.element.action_id}` },
      }),
      h("small.error", { ariaLive: "assertive" }),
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
  if (run.language && run.elements.every((leaf) => leaf.type === "text")) {
    return code(run.elements.map((leaf) => leaf.text).join(""), run.language);
  }
  const styled = (leaf) =>
    Object.entries(STYLE_TAGS).reduce(
      (node, [style, tag]) => (leaf.style?.[style] ? h(tag, {}, node) : node),
      LEAVES[leaf.type](leaf),
    );
  return h(RUN_TAGS[run.type], {}, run.elements.map(styled));
}

function control(element, block, target) {
  if (element.type === "button") return button(element, block, target);
  if (["overflow", "static_select"].includes(element.type)) return menu(element, block, target);
  return h("span.context", {}, `[${element.alt_text ?? element.type}]`);
}

const confirmed = ({ confirm: dialog }) => !dialog || confirm(`${dialog.title.text}\n\n${dialog.text.text}`);

function button(element, block, target) {
  const name = element.action_id ?? element.text.text;
  const onclick = async () => {
    if (node.ariaDisabled || !confirmed(element)) return;
    if (element.url) openLink(element.url);
    node.ariaDisabled = "true"; // `disabled` would drop the focus
    await act("click", { ...target, block: block.block_id, button: name, value: element.value });
    node.ariaDisabled = null;
  };
  const dataset = { key: `${name} ${element.value}` };
  // A button such as Next is the same one when its value changes. One in a row of answers is not.
  if (block.elements?.every((each) => !each.style)) dataset.role = element.text.text;
  const look = element.style ? `button.button.${element.style}` : "button.button";
  const node = h(look, { type: "button", onclick, dataset, ariaLabel: element.accessibility_label }, textOf(element.text));
  return node;
}

/** Not a <select>, in which an arrow key would already choose. */
function menu(element, block, target) {
  const options = optionsOf(element);
  const label = (element.initial_option?.text ?? element.placeholder)?.text;
  const key = `${element.action_id} ${options[0].value}`;
  const summary = h("summary.button", { ariaLabel: label ?? "More options", dataset: { key } }, label ?? "⋯");
  const shut = () => {
    node.open = false;
    summary.focus();
  };
  const item = (option) => {
    const onclick = () => {
      shut();
      if (!confirmed(element)) return;
      if (option.url) openLink(option.url);
      act("choose", { ...target, block: block.block_id, value: option.value });
    };
    return h("button", { type: "button", onclick }, textOf(option.text));
  };
  const onkeydown = (event) => {
    if (event.key !== "Escape" || !node.open) return;
    event.preventDefault();
    shut();
  };
  const node = h("details.menu", { name: "menu", onkeydown }, summary, h("div", {}, options.map(item)));
  return node;
}

function field(element, common) {
  const choices = choicesOf(element);
  const initial = Object.entries(element).find(([key]) => key.startsWith("initial_"))?.[1] ?? "";
  if (!choices) {
    const typed = { ...common, value: initial, placeholder: element.placeholder?.text ?? "" };
    if (element.multiline) return h("textarea", { ...typed, rows: 4 });
    if (element.type !== "number_input") {
      return h("input", { ...typed, type: { datepicker: "date", timepicker: "time" }[element.type] ?? "text" });
    }
    const range = { min: element.min_value ?? "", max: element.max_value ?? "" };
    return h("input", { ...typed, ...range, type: "number", step: element.is_decimal_allowed ? "any" : "1" });
  }
  const multiple = element.type.startsWith("multi_") || element.type === "checkboxes";
  const picked = [initial].flat().map((choice) => choice.value ?? choice);
  const offered = multiple ? choices : [["", element.placeholder?.text ?? "Choose…"], ...choices];
  return h("select", { ...common, multiple },
    offered.map(([value, label]) => h("option", { value, selected: picked.includes(value) }, label)));
}

function choicesOf(element) {
  if (element.type.endsWith("users_select")) return Object.entries(state.users).map(([id, user]) => [id, user.name]);
  if (/(channels|conversations)_select$/.test(element.type)) {
    return state.channels.filter((channel) => !channel.dm).map((channel) => [channel.id, `#${channel.name}`]);
  }
  return optionsOf(element)?.map((option) => [option.value, option.text.text]);
}

const optionsOf = (element) => element.options ?? element.option_groups?.flatMap((group) => group.options);
