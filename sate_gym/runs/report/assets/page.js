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

const isShortcut = (event) => !(event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, dialog"));

// The second half of a double click or tap is dropped if the first has changed what lies under it.
const DOUBLE_MS = 700;
let lastClick = null;
const controlOf = (node) => node?.closest("button") ?? node;

function dropRepeat(event) {
  if (!event.detail) return; // by keyboard
  const { time, x, y, control } = lastClick ?? {};
  const repeat = event.timeStamp - time < DOUBLE_MS && Math.hypot(event.clientX - x, event.clientY - y) < 40;
  if (repeat && (control !== controlOf(document.elementFromPoint(x, y)) || event.target.closest("[data-single-click]"))) {
    event.preventDefault();
    event.stopPropagation();
  } else if (event.type === "click") {
    lastClick = { time: event.timeStamp, x: event.clientX, y: event.clientY, control: controlOf(event.target) };
  }
}
for (const type of ["mousedown", "click"]) addEventListener(type, dropRepeat, true);

// A table that is wider than the screen says so.
for (const box of document.querySelectorAll(".scroll")) {
  const cue = html("p", { class: "more" });
  const update = () => {
    cue.hidden = box.scrollWidth <= box.clientWidth + 1;
    cue.textContent = box.scrollLeft + box.clientWidth < box.scrollWidth - 1 ? "Scroll for more columns →" : "← Scroll for more columns";
  };
  box.before(cue);
  box.addEventListener("scroll", update);
  addEventListener("resize", update);
  update();
}

// A browser may refuse to store anything, and the theme then lasts only as long as the page.
const THEME = "sate-gym theme";
const rootStyle = document.documentElement.style;
try {
  rootStyle.colorScheme = localStorage.getItem(THEME) ?? "";
} catch {}
byId("theme").addEventListener("click", () => {
  const dark = rootStyle.colorScheme ? rootStyle.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  rootStyle.colorScheme = dark ? "light" : "dark";
  try {
    localStorage.setItem(THEME, rootStyle.colorScheme);
  } catch {}
});
