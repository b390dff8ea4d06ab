// The episode browser. `detail`, `CONDUCT` and `onKey` come from the benchmark's own script.
// The address holds the episode and the filters, as in #17&outcome=wrong&search=table.
const FILTERS = ["group", "outcome", "conduct", "search"];
const BATCH = 60;
let matches = [];
let position = -1;
let retry = 0;

function searchable(episode) {
  const spoken = episode.turns.flatMap((turn) => [turn.reasoning, turn.reply?.join(""), turn.shown?.filter((part) => typeof part === "string")]);
  return (episode.searchable ??= [episode.title, episode.group, episode.scene, episode.options, spoken].flat(2).join("\n").toLowerCase());
}

// Every word must be there, in any order. Quotation marks keep a phrase together, and #17 stands for an index.
const searchTerms = () => [...byId("search").value.toLowerCase().matchAll(/["“”]([^"“”]*)["“”]?|\S+/g)].map(([word, phrase]) => phrase ?? word);
const hasTerm = (episode, term) => (/^#\d+$/.test(term) ? `#${episode.index}` === term : searchable(episode).includes(term));

// Marks the search's words in the parts of `root` that hold an episode's own text.
function markHits(root, parts) {
  const terms = searchTerms().filter(Boolean).sort((one, other) => other.length - one.length);
  if (!terms.length) return root;
  const pattern = new RegExp(`(${terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`, "i");
  function mark(node) {
    if (node.nodeType !== Node.TEXT_NODE) return [...node.childNodes].forEach(mark);
    const pieces = node.data.split(pattern).map((piece, place) => (place % 2 ? html("mark", { class: "hit" }, piece) : piece));
    node.replaceWith(filled(new DocumentFragment(), {}, pieces));
  }
  root.querySelectorAll(parts).forEach(mark);
  return root;
}

function listUpTo(end) {
  const list = byId("list");
  for (let place = list.children.length; place < Math.min(end, matches.length); place++) {
    const episode = matches[place];
    const { label, tone } = DATA.outcomes[episode.outcome];
    const steps = DATA.oneTurn ? "" : ` · ${count(episode.turns.length, "step")}`;
    const row = html(
      "div",
      { role: "option", id: `row${place}`, "aria-selected": "false", click: () => choose(place) },
      html("span", { class: `pill ${tone}`, title: label }, episode.sign ?? { good: "✓", bad: "✗", warn: "!" }[tone]),
      html("p", {}, episode.title),
      html("p", { class: "faint" }, `#${episode.index}${steps} · `, html("span", {}, episode.group)),
    );
    list.append(markHits(row, "p:not(.faint), p span"));
  }
}

function showNone(message) {
  position = -1;
  listUpTo(BATCH);
  byId("list").removeAttribute("aria-activedescendant");
  byId("episode").replaceChildren(html("p", { class: "caution", role: "alert" }, message));
}

function show(place) {
  const list = byId("list");
  list.children[position]?.setAttribute("aria-selected", "false");
  if (!matches.length) return showNone("No episode fits these filters.");
  position = Math.max(0, Math.min(place, matches.length - 1));
  listUpTo(position + BATCH);
  const row = list.children[position];
  row.setAttribute("aria-selected", "true");
  list.setAttribute("aria-activedescendant", row.id);
  list.scrollTop = Math.min(row.offsetTop, Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight));
  byId("episode").replaceChildren(markHits(html("div", {}, detail(matches[position])), ".origin, h3, .options span, pre"));
  byId("episode").scrollTop = 0;
  for (const text of byId("episode").querySelectorAll("pre:has(.hit)")) text.scrollTop = text.querySelector(".hit").offsetTop - 40;
}

function choose(place) {
  show(place);
  writeAddress();
}

// Lists the episodes that fit the controls, and gives the place of the one with this index.
function applyFilters(index) {
  const [group, outcome, conduct] = FILTERS.map((id) => byId(id).value);
  const terms = searchTerms();
  matches = DATA.all.filter(
    (episode) =>
      (!group || episode.group === group) &&
      (!outcome || [episode.outcome, DATA.outcomes[episode.outcome].part_of].includes(outcome)) &&
      (!conduct || CONDUCT[conduct](episode)) &&
      terms.every((term) => hasTerm(episode, term)),
  );
  byId("count").textContent = `${matches.length.toLocaleString("en")} of ${DATA.all.length.toLocaleString("en")}`;
  byId("list").replaceChildren();
  return matches.findIndex((episode) => episode.index === index);
}

const refilter = () => choose(applyFilters(matches[position]?.index));

function writeAddress() {
  const filters = new URLSearchParams(FILTERS.map((id) => [id, byId(id).value]).filter(([, value]) => value)).toString();
  const address = `#${matches[position]?.index ?? ""}${filters && "&"}${filters}`;
  clearTimeout(retry);
  try {
    history.replaceState(history.state, "", address);
  } catch {
    // Browsers limit how often the address may change, and a key that is held down reaches that limit.
  }
  if (location.href.slice(-address.length) !== address) retry = setTimeout(writeAddress, 1000);
}

function readAddress() {
  const [, index, filters] = location.hash.match(/^#?([^&=]*(?=&|$))?(.*)/);
  const wanted = new URLSearchParams(filters);
  clearTimeout(retry);
  for (const id of FILTERS) {
    byId(id).value = wanted.get(id) ?? "";
    if (byId(id).selectedIndex < 0) byId(id).value = "";
  }
  const place = applyFilters(index);
  if (place >= 0 || !index) show(place);
  else if (DATA.all.some((episode) => episode.index === index)) showNone(`Episode #${index} does not fit these filters.`);
  else showNone(`This run has no episode #${index}. Choose one from the list.`);
  if (location.hash) byId("episodes").scrollIntoView();
}

function leaveSearch(event) {
  event.preventDefault();
  byId("search").value = "";
  refilter();
  byId("list").focus();
}

function pressed(event) {
  if (event.target.id === "search" && event.key === "Escape") return leaveSearch(event);
  if (event.target.id === "search" && event.key === "Enter") return byId("list").focus();
  if (!isShortcut(event)) return;
  const inList = event.target.id === "list";
  const moves = { j: 1, k: -1, ...(inList && { arrowdown: 1, arrowup: -1, pagedown: 10, pageup: -10, home: -Infinity, end: Infinity }) };
  const move = moves[event.key.toLowerCase()];
  if (move) choose(position + move);
  else if (event.key === "/") byId("search").focus();
  else if (position < 0 || !onKey(event)) return;
  event.preventDefault();
  if (innerWidth > 820) byId("episodes").scrollIntoView();
}

if (DATA.all.length) {
  const kinds = Object.keys(CONDUCT).filter((name) => DATA.all.some(CONDUCT[name]));
  byId("conduct").append(...kinds.map((name) => html("option", {}, name)));
  byId("conduct").hidden = !kinds.length;
  document.querySelector(".filters").addEventListener("input", refilter);
  for (const button of document.querySelectorAll("[data-group]")) {
    button.addEventListener("click", () => {
      byId("group").selectedIndex = Number(button.dataset.group);
      refilter();
      byId("episodes").scrollIntoView();
    });
  }
  byId("list").addEventListener("scroll", ({ target }) => {
    if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) listUpTo(target.children.length + BATCH);
  });
  document.addEventListener("keydown", pressed);
  addEventListener("hashchange", readAddress);
  // The pictures come after this script, so the episode on show is drawn again once they are all here.
  document.addEventListener("DOMContentLoaded", () => position >= 0 && show(position));
  // A group's name is taken from the data, since the page's own text spells out control characters.
  DATA.groups.forEach((group, place) => (byId("group").options[place + 1].value = group));
  readAddress();
}
