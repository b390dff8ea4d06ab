// One SVAG episode: frames with the true and the predicted boxes, a timeline, and what was said on each turn.
const CONDUCT = {
  "Looked closer": (episode) => episode.turns.length > 1,
  "Answered at once": (episode) => episode.turns.length === 1,
  "Gave no track": (episode) => !episode.predicted.length,
};
const OPEN_LANES = 8;
const FRAMES_NOTE = `These frames are chosen to show the boxes, and need not be those that were sent. ${DATA.stored}`;
let stepFrame = () => {};

function onKey(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) stepFrame(step);
  return Boolean(step);
}

// A predicted track goes by the id that the policy gave it, where the log has that.
const nameOf = (episode, kind, track) => (kind === "predicted" && episode.ids ? (episode.ids[track.id - 1] ?? "?") : track.id);

function frame(episode, place) {
  const [width, height] = episode.size;
  const href = pictureSource(episode.pictures?.[place]);
  const letters = Math.max(width, height) / 36;
  const boxes = (kind) =>
    (episode[kind] ?? []).map((track) => {
      if (!track.boxes[place]) return null;
      const [x, y, w, h] = track.boxes[place];
      const label = { x: kind === "true" ? x : x + w, y: Math.max(y - letters / 3, letters), "font-size": letters };
      return svg("g", { class: kind }, svg("rect", { x, y, width: w, height: h }), svg("text", label, nameOf(episode, kind, track)));
    });
  return svg(
    "svg",
    { class: "frame", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `Frame ${episode.frames[place]}` },
    href && svg("image", { href, width, height, preserveAspectRatio: "none" }),
    boxes("true"),
    boxes("predicted"),
  );
}

// The first and the last frame, and round numbers between them that keep clear of both.
function ticks(length) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, length / 5)));
  const step = power * [1, 2, 5, 10].find((factor) => 5 * factor * power >= length);
  const round = Array.from({ length: Math.floor(length / step) }, (_, place) => (place + 1) * step);
  return [...new Set([1, ...round.filter((number) => number > 1 && number < 0.84 * length), length])];
}

// One turn or track. The time axis has frame f from f − 1 to f.
function lane(episode, label, kind, bars, seek) {
  const click = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    seek(((event.clientX - box.left) / box.width) * episode.length);
  };
  const bar = ({ start, end, opacity = 1, thin, stray, title }) =>
    svg(
      "rect",
      { class: stray ? "stray" : kind, x: start, width: Math.max(0, end - start), y: stray ? 0.72 : thin ? 0.82 : 0.12, height: stray ? 0.28 : thin ? 0.08 : 0.52, opacity },
      svg("title", {}, title),
    );
  return html(
    "div",
    { class: "lane" },
    html("span", { class: "faint small", title: label }, label),
    svg(
      "svg",
      { viewBox: `0 0 ${episode.length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": label, click },
      ticks(episode.length).map((number) => svg("line", { class: "tick", x1: number - 0.5, x2: number - 0.5, y2: 1 })),
      bars.map(bar),
      svg("line", { class: "now", y2: 1 }),
    ),
  );
}

function timeline(episode, seek) {
  const frames = (start, end) => `frames ${start + 1} to ${end}`;
  const trackLane = (kind, name) => (track) => {
    const [scored, id] = [kind === "predicted", nameOf(episode, kind, track)];
    const windows = track.windows.map(([start, end, score], rank) => ({
      start,
      end,
      opacity: scored && rank >= track.best ? 0.3 : 1,
      title: `Track ${id}: ${frames(start, end)}${scored ? `, score ${score}` : ""}`,
    }));
    const boxed = track.boxed.map(([start, end]) => ({ start, end, thin: true, title: `Track ${id} has boxes in ${frames(start, end)}` }));
    const strays = (track.strays ?? []).map(([start, end]) => ({ start, end, stray: true, title: `Track ${id} strays in ${frames(start, end)}` }));
    return lane(episode, `${name} ${id}`, kind, [...windows, ...boxed, ...strays], seek);
  };
  const trackLanes = (kind, name) => {
    const lanes = (episode[kind] ?? []).map(trackLane(kind, name));
    const rest = lanes.splice(OPEN_LANES);
    return [lanes, rest.length > 0 && html("details", {}, html("summary", {}, count(rest.length, `more ${kind} track`)), rest)];
  };
  const lookLane = ({ span: [first, last] }, turn) =>
    lane(episode, `Turn ${turn + 1} saw`, "looked", [{ start: first - 1, end: last, title: frames(first - 1, last) }], seek);
  const tick = (number) => html("span", { style: `left: ${(100 * (number - 0.5)) / episode.length}%` }, number);
  const unseen = (kind) => {
    const ids = (episode[kind] ?? []).filter((track) => track.boxed.length && !track.boxes.some(Boolean)).map((track) => nameOf(episode, kind, track));
    return ids.length > 0 && ` In none of the frames above: ${kind} ${ids.join(", ")}.`;
  };
  const strays = episode.predicted.flatMap((track) => track.strays);
  const undrawn = strays.filter(([start, end]) => !episode.frames.some((number) => number > start && number <= end));
  return html(
    "div",
    { class: "timeline" },
    html(
      "div",
      { class: "lanes" },
      !episode.blind && episode.turns.map(lookLane),
      trackLanes("true", "True"),
      trackLanes("predicted", "Predicted"),
      html("div", { class: "axis faint small" }, html("span", {}, "Frame"), html("div", {}, ticks(episode.length).map(tick))),
    ),
    html(
      "p",
      { class: "faint small" },
      "Thick bars are windows, pale if they score less than the track's best. Thin bars are frames with boxes.",
      strays.length > 0 && " Amber marks where a track strays from the object that it mostly follows (IoU under 0.5).",
      undrawn.length > 0 && ` The frames above leave out ${undrawn.length} of those ${strays.length} stretches.`,
      !episode.ids && episode.predicted.length > 0 && " Predicted tracks are numbered in the order of the answer.",
      unseen("predicted"),
      unseen("true"),
    ),
  );
}

function detail(episode) {
  let current = 0;
  const captionOf = (place) => `Frame ${episode.frames[place]} of ${episode.length}`;
  const pictures = () => episode.frames.map((_, place) => ({ node: frame(episode, place), caption: captionOf(place), note: FRAMES_NOTE }));
  const stage = html("button", { type: "button", class: "zoom stage", "aria-label": "Enlarge the frame", click: () => enlarge(pictures(), current, show, stage) });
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
    caption.textContent = captionOf(current);
    strip.forEach((button, other) => button.setAttribute("aria-pressed", other === current));
    const time = episode.frames[current] - 0.5;
    for (const line of lanes.querySelectorAll(".now")) filled(line, { x1: time, x2: time }, []);
  }
  stepFrame = (step) => show(current + step);
  const hasBox = (kind, place) => (episode[kind] ?? []).some((track) => track.boxes[place]);
  const firstWith = (...kinds) => episode.frames.findIndex((_, place) => kinds.every((kind) => hasBox(kind, place)));
  show([firstWith("true", "predicted"), firstWith("predicted"), 0].find((place) => place >= 0));

  const turns = episode.turns.map((turn, place) => {
    const deed = turn.look ? `looks at ${turn.look.join(" to ")}` : `answers with ${count(episode.predicted.length, "track")}`;
    return turnCard(`Turn ${place + 1}`, `frames ${turn.span.join(" to ")}`, [turnPills(turn), pill(deed, "accent")], saidOn(turn));
  });
  const key = (kind) => episode[kind] && html("span", {}, html("i", { class: kind }), count(episode[kind].length, `${kind} track`));
  const tone = DATA.outcomes[episode.outcome].tone;
  const scores = Object.entries(episode.scores ?? {}).map(([name, value], place) =>
    pill(`${place ? "" : "Strict "}${name} ${value.toFixed(1)}`, name === "m-HIoU" ? tone : ""),
  );
  const keys = html("span", { class: "keys faint" }, html("kbd", {}, "←"), " ", html("kbd", {}, "→"), " frames");
  return [
    origin(episode),
    html("h3", {}, episode.title),
    html("p", { class: "pills" }, scores.length ? scores : outcomePill(episode), shapedPill(episode)),
    html(
      "div",
      { class: "player" },
      html("div", {}, stage, html("p", { class: "legend small" }, caption, key("true"), key("predicted"), keys)),
      html("div", { class: "strip" }, strip),
    ),
    html("p", { class: "faint small sent" }, `${FRAMES_NOTE} ${DATA.sent}`),
    lanes,
    html("div", { class: "turns wide" }, turns),
  ];
}
