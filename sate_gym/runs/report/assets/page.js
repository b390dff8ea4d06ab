"use strict";
// Pages build their elements with these, which treat every string as text. Nothing is ever parsed as markup.
const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function enlarge(node) {
  const dialog = html("dialog", { click: () => dialog.close(), close: () => dialog.remove() }, node.cloneNode(true));
  document.body.append(dialog);
  dialog.showModal();
}

const isShortcut = (event) =>
  !(event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog"));

byId("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});
