// The server holds the game, and this page only shows it, so a reload or a second tab loses nothing.
const LETTERS = "ABCDE";
const MOVES = { ARROWLEFT: "X", X: "X", ARROWRIGHT: "Y", Y: "Y" };
// A second press this soon after a choice is a slip of the finger: nobody has looked at the new view yet.
const SETTLE_MS = 300;
let state = null;
let selected = null;
let busy = false;
let images = new Map();

async function ask(route, body) {
  const settled = new Promise((resolve) => setTimeout(resolve, route === "choose" ? SETTLE_MS : 0));
  setBusy(true);
  try {
    let next = await (await fetch(route, body && { method: "POST", body: JSON.stringify(body) })).json();
    while (next.phase === "waiting") next = await (await fetch("state")).json();
    images = new Map(await Promise.all((next.pictures ?? []).map(load)));
    byId("trouble").hidden = true;
    show(next);
    await settled;
    setBusy(false);
  } catch {
    byId("trouble").hidden = false;
    setTimeout(() => ask("state"), 1500);
  }
}

// A turn is shown only once its views are here, so that a question is never seen beside the last one's picture.
async function load(name) {
  const image = images.get(name) ?? html("img", { src: `picture/${name}`, alt: "A view of the scene" });
  await image.decode();
  return [name, image];
}

function setBusy(value) {
  busy = value;
  byId("game").setAttribute("aria-busy", value);
}

function choose(letter) {
  if (!busy && state.legal?.includes(letter)) ask("choose", { ticket: state.ticket, letter });
}

function select(letter) {
  selected = state.legal.includes(letter) ? letter : null;
  for (const button of byId("options").children) button.setAttribute("aria-pressed", button.value === selected);
  byId("answer").disabled = !selected;
}

function lookAt(place) {
  const names = state.ring ? [state.pictures[place]] : state.pictures;
  byId("stage").className = names.length > 1 ? "many" : "";
  byId("stage").replaceChildren(...names.map((name) => images.get(name)));
  [...byId("history").children].forEach((button, other) => button.setAttribute("aria-pressed", other === place));
}

function thumbnail(name, place) {
  const image = images.get(name);
  const copy = html("canvas", { width: 240, height: Math.max(1, Math.round((240 * image.naturalHeight) / image.naturalWidth)) });
  Object.assign(copy.getContext("2d"), { imageSmoothingQuality: "high" }).drawImage(image, 0, 0, copy.width, copy.height);
  const how = place ? { X: "left", Y: "right" }[state.moves[place - 1]] : "start";
  return html("button", { type: "button", click: () => lookAt(place) }, copy, `${place + 1}. ${how}`);
}

function show(next) {
  state = next;
  const playing = state.phase === "turn";
  byId("progress").textContent = playing ? `Question ${state.done + 1} of ${state.total}` : `${state.done} of ${state.total} answered`;
  byId("bar").style.width = `${(100 * state.done) / state.total}%`;
  byId("game").hidden = byId("stop").hidden = !playing;
  byId("ending").hidden = playing;
  byId("verdict").hidden = !state.previous;
  if (state.previous) {
    const { correct, answer } = state.previous;
    byId("verdict").className = `pill ${correct ? "good" : "bad"}`;
    byId("verdict").textContent = `Last question: ${correct ? "right" : "wrong"}. The answer was ${answer}`;
  }
  if (playing) showTurn();
  else showEnding();
}

function showTurn() {
  const turn = state.moves.length + 1;
  byId("turn").textContent = state.ring ? `Turn ${turn} of ${state.max_turns}` : `${count(state.pictures.length, "view")} of one instant`;
  byId("question").textContent = state.question;
  const option = (text, place) =>
    text && html("button", { type: "button", value: LETTERS[place], click: () => select(LETTERS[place]) }, html("kbd", {}, LETTERS[place]), text);
  byId("options").replaceChildren(...state.options.map(option).filter(Boolean));
  byId("moves").hidden = !state.ring;
  byId("X").disabled = byId("Y").disabled = !state.legal.includes("X");
  byId("rules").textContent = state.legal.includes("X")
    ? `${state.ring} cameras stand in a ring; left is clockwise. A right answer is worth a little less for each view you use, so move only while the question is not settled.`
    : "This is your last view. You can no longer move.";
  byId("history").replaceChildren(...(state.ring ? state.pictures.map(thumbnail) : []));
  lookAt(state.pictures.length - 1);
  select(null);
}

function showEnding() {
  const finished = state.phase === "finished";
  const figure = ([label, text, spread]) =>
    html("div", {}, html("span", { class: "faint" }, label), html("b", {}, text), spread && html("span", { class: "faint small" }, `95%: ${spread}`));
  const next = finished ? "The terminal names the run's folder, for sate-gym report and sate-gym leaderboard." : "Run the same command again to go on from this turn.";
  byId("ending").replaceChildren(
    html("h2", {}, finished ? "All done" : "Saved"),
    html("div", { class: "figures" }, (state.figures ?? []).map(figure)),
    html("p", { class: "faint" }, `${next} You can close this page.`),
  );
}

document.addEventListener("keydown", (event) => {
  if (state?.phase !== "turn" || !isShortcut(event)) return;
  const key = event.key.toUpperCase();
  const letter = /^[A-E]$/.test(key) && key; // not digits, which the options of a counting question already are
  const tabbedTo = event.target.matches("button:focus-visible") && event.target.value !== selected;
  const confirms = key === "ENTER" && !tabbedTo;
  if (!letter && !confirms && !MOVES[key]) return;
  event.preventDefault();
  if (event.repeat || busy) return;
  document.activeElement.blur();
  if (letter) select(letter);
  else choose(confirms ? selected : MOVES[key]);
});
for (const move of "XY") byId(move).addEventListener("click", () => choose(move));
byId("answer").addEventListener("click", () => choose(selected));
byId("stop").addEventListener("click", () => ask("stop", {}));
byId("stage").addEventListener("click", ({ target }) => target.src && enlarge(target));
ask("state");
