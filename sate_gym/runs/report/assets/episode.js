// One episode of any environment: what each turn showed, what was said, and what was done.
const CONDUCT = {
  "Took one step": (episode) => episode.turns.length === 1,
  "Took several steps": (episode) => episode.turns.length > 1,
  "Had a reply that failed": (episode) => episode.turns.some((turn) => turn.status),
};
const onKey = () => false;

function detail(episode) {
  const pictures = [];
  function part(shown, caption) {
    if (typeof shown === "string") return html("div", { class: "said" }, html("pre", {}, shown));
    return pictureButton(pictures, shown, caption);
  }
  const cards = episode.turns.map((turn, place) =>
    turnCard(
      `Turn ${place + 1}`,
      "",
      [turnPills(turn), pill(`action ${turn.action}`, "accent")],
      turn.shown.map((shown) => part(shown, `Turn ${place + 1}`)),
      saidOn(turn),
    ),
  );
  const facts = Object.entries(episode.facts).map(([name, text]) => html("li", {}, `${name} `, html("b", {}, text)));
  return [
    origin(episode),
    html("h3", {}, episode.title),
    html(
      "p",
      { class: "pills" },
      outcomePill(episode),
      pill(count(episode.turns.length, "step")),
      pill(`reward ${episode.reward.toFixed(3)}`),
      shapedPill(episode),
    ),
    html("ul", { class: "facts further" }, facts),
    sentNote(),
    html("div", { class: "turns" }, cards),
  ];
}
