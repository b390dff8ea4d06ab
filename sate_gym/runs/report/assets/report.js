// The episode browser. `detail`, `CONDUCT` and `onKey` come from the benchmark's own script.
const DATA = JSON.parse(byId("data").textContent);
const BATCH = 60;
let matches = [];
let position = -1;

function pictureSource(episode, place) {
  const jpeg = episode.pictures && byId(`p${episode.pictures[place]}`)?.textContent;
  return jpeg ? `data:image/jpeg;base64,${jpeg}` : null;
}

function outcomePill(episode) {
  const [label, tone] = DATA.outcomes[episode.outcome];
  return html("span", { class: `pill ${tone}` }, label);
}

const origin = (episode) => html("p", { class: "faint small" }, `#${episode.index} · ${episode.group} · ${episode.scene}`);

function saidOn(turn) {
  const block = (label, ...content) => html("div", { class: "said" }, html("p", { class: "faint small" }, label), content);
  const chance = ([letter, p]) =>
    html(
      "span",
      { style: `background: color-mix(in srgb, var(--accent) ${Math.round(60 * p)}%, var(--well))` },
      html("b", {}, letter),
      ` ${Math.round(100 * p)}`,
    );
  const [before, thought, after] = turn.reply ?? [];
  return [
    turn.reasoning && block("Reasoning", html("pre", { class: "thought" }, turn.reasoning)),
    turn.reply && block("Reply", html("pre", {}, before, thought && html("mark", {}, thought), after)),
    turn.probabilities && block("Probability, %", html("div", { class: "chances" }, Object.entries(turn.probabilities).map(chance))),
    turn.details && html("details", { class: "said" }, html("summary", { class: "faint small" }, "More"), html("pre", {}, turn.details)),
  ];
}

function searchable(episode) {
  const spoken = episode.turns.flatMap((turn) => [turn.reasoning, turn.reply?.join("")]);
  return (episode.searchable ??= [episode.title, episode.scene, episode.options, spoken].flat().join("\n").toLowerCase());
}

function listUpTo(end) {
  const list = byId("list");
  for (let place = list.children.length; place < Math.min(end, matches.length); place++) {
    const episode = matches[place];
    const [label, tone] = DATA.outcomes[episode.outcome];
    const sign = DATA.kind === "svag" ? episode.mark || "–" : { good: "✓", bad: "✗", warn: "!" }[tone];
    const steps = DATA.kind === "passive" ? "" : ` · ${count(episode.turns.length, "step")}`;
    list.append(
      html(
        "div",
        { role: "option", id: `row${place}`, "aria-selected": "false", click: () => select(place) },
        html("span", { class: `pill ${tone}`, title: label }, sign),
        html("p", {}, episode.title),
        html("p", { class: "faint" }, `#${episode.index}${steps} · ${episode.group}`),
      ),
    );
  }
}

function select(place, remember = true) {
  const list = byId("list");
  list.children[position]?.setAttribute("aria-selected", "false");
  position = Math.max(0, Math.min(place, matches.length - 1));
  if (!matches.length) return byId("episode").replaceChildren(html("p", { class: "faint" }, "No episode fits these filters."));
  listUpTo(position + BATCH);
  const row = list.children[position];
  row.setAttribute("aria-selected", "true");
  list.setAttribute("aria-activedescendant", row.id);
  list.scrollTop = Math.min(row.offsetTop, Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight));
  byId("episode").replaceChildren(html("div", {}, detail(matches[position])));
  byId("episode").scrollTop = 0;
  if (remember) history.replaceState(null, "", `#${matches[position].index}`);
}

function filter(wanted = matches[position]?.index, remember = true) {
  const [group, outcome, conduct] = ["group", "outcome", "conduct"].map((id) => byId(id)?.value);
  const words = byId("search").value.trim().toLowerCase();
  const index = words.match(/^#(\d+)$/)?.[1];
  matches = DATA.all.filter(
    (episode) =>
      (!group || episode.group === DATA.groups[group]) &&
      (!outcome || episode.outcome === outcome) &&
      (!conduct || CONDUCT[conduct](episode)) &&
      (index ? episode.index === index : !words || searchable(episode).includes(words)),
  );
  byId("count").textContent = `${matches.length.toLocaleString("en")} of ${DATA.all.length.toLocaleString("en")}`;
  byId("list").replaceChildren();
  select(matches.findIndex((episode) => episode.index === wanted), remember);
}

function openAddressed() {
  const wanted = location.hash.slice(1);
  for (const control of document.querySelectorAll(".filters select, .filters input")) control.value = "";
  filter(wanted, false);
  if (matches[position].index === wanted) byId("episodes").scrollIntoView();
}

function pressed(event) {
  if (event.key === "Escape" && event.target.id === "search") return byId("list").focus();
  if (!isShortcut(event)) return;
  const inList = event.target.id === "list";
  const moves = { j: 1, k: -1, ...(inList && { arrowdown: 1, arrowup: -1, pagedown: 10, pageup: -10, home: -Infinity, end: Infinity }) };
  const move = moves[event.key.toLowerCase()];
  if (move) select(position + move);
  else if (event.key === "/") byId("search").focus();
  else if (!onKey(event)) return;
  event.preventDefault();
  if (innerWidth > 820) byId("episodes").scrollIntoView();
}

if (DATA.all.length) {
  const kinds = Object.keys(CONDUCT).filter((name) => DATA.all.some(CONDUCT[name]));
  byId("conduct")?.append(...kinds.map((name) => html("option", {}, name)));
  document.querySelector(".filters").addEventListener("input", () => filter());
  for (const button of document.querySelectorAll("[data-group]")) {
    button.addEventListener("click", () => {
      byId("group").value = button.dataset.group;
      filter();
      byId("episodes").scrollIntoView();
    });
  }
  byId("list").addEventListener("scroll", ({ target }) => {
    if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) listUpTo(target.children.length + BATCH);
  });
  document.addEventListener("keydown", pressed);
  addEventListener("hashchange", openAddressed);
  // The pictures come after this script, so the episode on show is drawn again once they are all here.
  document.addEventListener("DOMContentLoaded", () => select(position, false));
  openAddressed();
}
