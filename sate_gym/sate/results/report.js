// One SATE episode: the question, the walk round the ring, and each view with what was said about it.
const LETTERS = "ABCDE";
const MOVES = {
  X: { stride: 1, words: "← left" },
  Y: { stride: -1, words: "right →" },
  V: { stride: 2, words: "← two left" },
  W: { stride: -2, words: "two right →" },
};
const CONDUCT = {
  Moved: (episode) => episode.turns.length > 1,
  "Did not move": (episode) => !DATA.oneTurn && episode.turns.length === 1,
  "Stopped too early": (episode) => episode.early,
  "Came back to a view": (episode) => new Set(episode.views).size < episode.views.length,
  "Had seen the recording": (episode) => episode.met === "recording",
  "May have seen the room": (episode) => episode.met === "room",
};
const MET = { recording: "the player had seen this recording", room: "the player may have seen this room" };
const onKey = () => false;

// The cameras from above, numbered clockwise from the bottom. The walk spirals inwards, so that no move hides another.
function ring(episode) {
  const { ring: size, views, turns } = episode;
  const sent = views.slice(episode.unsent);
  const radius = 88;
  const at = (view, distance) => {
    const angle = (2 * Math.PI * (view - 1)) / size;
    return [-distance * Math.sin(angle), distance * Math.cos(angle)];
  };
  const evidence = new Set((episode.evidence ?? []).flat());
  const dot = Math.min(13, 230 / size);
  const cameras = Array.from({ length: size }, (_, place) => {
    const [x, y] = at(place + 1, radius);
    return [
      evidence.has(place + 1) && svg("circle", { class: "evidence", cx: x, cy: y, r: dot + 4 }),
      svg("g", { class: sent.includes(place + 1) && "seen" }, svg("circle", { cx: x, cy: y, r: dot }), dot > 7 && svg("text", { x, y }, place + 1)),
    ];
  });
  const walk = [];
  if (!DATA.oneTurn) {
    const pitch = Math.min(8, 46 / views.length);
    let [view, distance] = [views[0], 64];
    const points = [at(view, distance)];
    for (const turn of turns.slice(0, views.length - 1)) {
      for (let part = 0; part < 16; part++) {
        view += MOVES[turn.action].stride / 16;
        points.push(at(view, (distance -= pitch / 16)));
      }
    }
    walk.push(svg("circle", { class: "start", cx: points[0][0], cy: points[0][1], r: 4 }));
    if (points.length > 1) {
      const [[fromX, fromY], [x, y]] = points.slice(-2);
      const heading = (Math.atan2(y - fromY, x - fromX) * 180) / Math.PI;
      walk.push(
        svg("polyline", { class: "walk", points: points.join(" ") }),
        svg("path", { class: "tip", d: "M4 0L-6 5V-5Z", transform: `translate(${x} ${y}) rotate(${heading})` }),
      );
    }
  }
  const path = !DATA.oneTurn ? `Path: ${views.join(" → ")}` : `Views given: ${sent.join(", ") || "none"}`;
  return html(
    "figure",
    { class: "ring" },
    svg("svg", { viewBox: "-112 -110 224 220", role: "img", "aria-label": path }, svg("circle", { class: "orbit", r: radius }), walk, cameras),
    html("p", { class: "small" }, path),
  );
}

function option(episode, text, place) {
  const letter = LETTERS[place];
  const [right, chosen] = [letter === episode.answer, letter === episode.mark];
  const note = [chosen && "chosen", right && "right answer"].filter(Boolean).join(", ");
  return (
    Boolean(text || chosen) &&
    html("li", { class: right ? "good" : chosen && "bad" }, html("b", {}, letter), html("span", {}, text || "(no such option)"), note && html("em", {}, note))
  );
}

function actionPills(episode, turn) {
  const last = turn === episode.turns.at(-1);
  const none = episode.outcome === "moved" ? "asks to move" : "no answer";
  const words = MOVES[turn.action]?.words ?? (turn.action ? `answers ${turn.action}` : none);
  return [turnPills(turn), pill(words, last ? DATA.outcomes[episode.outcome].tone : "accent")];
}

function detail(episode) {
  const active = !DATA.oneTurn;
  const pictures = [];
  function view(place) {
    const caption = active ? `Turn ${place + 1}, view ${episode.views[place]}` : `View ${episode.views[place]}`;
    return pictureButton(pictures, episode.pictures?.[place - episode.unsent], caption);
  }
  const cards = episode.views.map((number, place) => {
    const turn = episode.turns[place];
    if (!active) return turnCard(`View ${number}`, "", null, view(place));
    const remark = place < episode.unsent ? ", not sent" : episode.views.indexOf(number) < place ? ", again" : "";
    return turnCard(`Turn ${place + 1}`, `view ${number}${remark}`, actionPills(episode, turn), view(place), saidOn(turn));
  });
  const facts = [
    active && count(episode.turns.length, "step") + (episode.fewest ? `, ${episode.fewest} needed` : ""),
    active && `reward ${episode.reward.toFixed(3)}`,
  ];
  return [
    html(
      "div",
      { class: "summary" },
      html(
        "div",
        {},
        origin(episode),
        html("h3", {}, episode.title),
        html(
          "p",
          { class: "pills" },
          outcomePill(episode),
          facts.map((fact) => fact && pill(fact)),
          shapedPill(episode),
          episode.met in MET && pill(MET[episode.met], "warn"),
          episode.early && pill("stopped before seeing the evidence", "warn"),
        ),
        html("ul", { class: "options" }, episode.options.map((text, place) => option(episode, text, place))),
        episode.evidence && html("p", { class: "faint small evidence" }, `Views that settle it (ringed): ${episode.evidence.map((set) => set.join("+")).join(" or ")}`),
      ),
      ring(episode),
    ),
    sentNote(),
    (active || episode.pictures) && html("div", { class: `turns${cards.length < 3 ? " few" : ""}` }, cards),
    !active && html("div", { class: "turns wide" }, turnCard("Decision", "", actionPills(episode, episode.turns[0]), saidOn(episode.turns[0]))),
  ];
}
