// One SVAG episode: frames with the true and the predicted boxes, a timeline, and what was said on each turn.
const CONDUCT = {
  "Looked closer": (episode) => episode.turns.length > 1,
  "Answered at once": (episode) => episode.turns.length === 1,
  "Gave no track": (episode) => !episode.predicted.length,
};
let stepFrame = () => {};

function onKey(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) stepFrame(step);
  return Boolean(step);
}

function frame(episode, place) {
  const [width, height] = episode.size;
  const href = pictureSource(episode, place);
  const letters = Math.max(width, height) / 36;
  const boxes = (kind) =>
    (episode[kind] ?? []).map((track) => {
      if (!track.boxes[place]) return null;
      const [x, y, w, h] = track.boxes[place];
      const label = { x: kind === "true" ? x : x + w, y: Math.max(y - letters / 3, letters), "font-size": letters };
      return svg("g", { class: kind }, svg("rect", { x, y, width: w, height: h }), svg("text", label, track.id));
    });
  return svg(
    "svg",
    { class: "frame", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `Frame ${episode.frames[place]}` },
    href && svg("image", { href, width, height, preserveAspectRatio: "none" }),
    boxes("true"),
    boxes("predicted"),
  );
}

// A row for each turn or track. The time axis has frame f from f − 1 to f.
function lane(episode, kind, rows, seek) {
  const height = Math.min(90, 6 + 12 * Math.max(1, rows.length));
  const click = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    seek(((event.clientX - box.left) / box.width) * episode.length);
  };
  const bar = (row) => ({ start, end, opacity = 1, thin, title }) =>
    svg(
      "rect",
      { class: kind, x: start, width: Math.max(0, end - start), y: row + (thin ? 0.78 : 0.12), height: thin ? 0.14 : 0.56, opacity },
      svg("title", {}, title),
    );
  return svg(
    "svg",
    { viewBox: `0 0 ${episode.length} ${Math.max(1, rows.length)}`, preserveAspectRatio: "none", height, click },
    rows.map((bars, row) => bars.map(bar(row))),
    svg("line", { y2: Math.max(1, rows.length) }),
  );
}

function timeline(episode, seek) {
  const frames = (start, end) => `frames ${start + 1} to ${end}`;
  const barsOf = (scored) => (track) => [
    ...track.windows.map(([start, end, score], rank) => ({
      start,
      end,
      opacity: scored && rank ? 0.3 : 1,
      title: `Track ${track.id}: ${frames(start, end)}${scored ? `, score ${score}` : ""}`,
    })),
    ...track.boxed.map(([start, end]) => ({ start, end, thin: true, title: `Track ${track.id} has boxes in ${frames(start, end)}` })),
  ];
  const looks = episode.turns.map(({ span: [first, last] }, turn) => [
    { start: first - 1, end: last, title: `Turn ${turn + 1}: ${frames(first - 1, last)}` },
  ]);
  const label = (text) => html("span", { class: "faint small" }, text);
  return html(
    "div",
    { class: "timeline" },
    [label("Looked at"), lane(episode, "looked", looks, seek)],
    episode.true && [label("True"), lane(episode, "true", episode.true.map(barsOf(false)), seek)],
    [label("Predicted"), lane(episode, "predicted", episode.predicted.map(barsOf(true)), seek)],
    label(""),
    html("p", { class: "axis faint small" }, ["1", "Thick: windows, pale below the best. Thin: frames with boxes.", episode.length].map((text) => html("span", {}, text))),
  );
}

function detail(episode) {
  let current = 0;
  const stage = html("div", { class: "stage", click: () => enlarge(stage.firstChild) });
  const caption = html("b");
  const strip = episode.frames.map((number, place) =>
    html("button", { type: "button", click: () => show(place) }, frame(episode, place), html("span", {}, number)),
  );
  const lanes = timeline(episode, (time) => {
    const distances = episode.frames.map((number) => Math.abs(number - 0.5 - time));
    show(distances.indexOf(Math.min(...distances)));
  });
  function show(place) {
    current = Math.max(0, Math.min(place, strip.length - 1));
    stage.replaceChildren(frame(episode, current));
    caption.textContent = `Frame ${episode.frames[current]} of ${episode.length}`;
    strip.forEach((button, other) => button.setAttribute("aria-pressed", other === current));
    const time = episode.frames[current] - 0.5;
    for (const line of lanes.querySelectorAll("line")) filled(line, { x1: time, x2: time }, []);
  }
  stepFrame = (step) => show(current + step);
  const hasBox = (kind, place) => (episode[kind] ?? []).some((track) => track.boxes[place]);
  show(episode.frames.findIndex((_, place) => hasBox("true", place) && hasBox("predicted", place)));

  const turns = episode.turns.map((turn, place) =>
    html(
      "section",
      { class: "turn" },
      html(
        "header",
        {},
        html("b", {}, `Turn ${place + 1}`),
        html("span", { class: "faint" }, `frames ${turn.span.join(" to ")}`),
        turn.status && html("span", { class: "pill warn" }, turn.status),
        html("span", { class: "pill accent" }, turn.look ? `looks at ${turn.look.join(" to ")}` : `answers with ${count(episode.predicted.length, "track")}`),
      ),
      saidOn(turn),
    ),
  );
  const key = (kind) => episode[kind] && html("span", {}, html("i", { class: kind }), count(episode[kind].length, `${kind} track`));
  const tone = DATA.outcomes[episode.outcome][1];
  const scores = Object.entries(episode.scores ?? {}).map(([name, value], place) =>
    html("span", { class: `pill ${place ? "" : tone}` }, `${place ? "" : "Strict "}${name} ${value.toFixed(1)}`),
  );
  const keys = html("span", { class: "keys faint" }, html("kbd", {}, "←"), " ", html("kbd", {}, "→"), " frames");
  return [
    origin(episode),
    html("h3", {}, episode.title),
    html("p", { class: "pills" }, scores.length ? scores : outcomePill(episode)),
    html(
      "div",
      { class: "player" },
      html("div", {}, stage, html("p", { class: "legend small" }, caption, key("true"), key("predicted"), keys)),
      html("div", { class: "strip" }, strip),
    ),
    lanes,
    html("div", { class: "turns wide" }, turns),
  ];
}
