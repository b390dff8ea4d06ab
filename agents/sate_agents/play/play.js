// The server holds the game, and this page only shows it, so a reload or a second tab loses nothing.
const LETTERS = "ABCDE";
const MOVES = { ARROWLEFT: "X", X: "X", ARROWRIGHT: "Y", Y: "Y" };
const RETRY_MS = 1500;
const TROUBLES = {
  stale: "Your choice was not saved: that turn had already been played in another tab. This is where the game stands now.",
  unreachable: "The page cannot reach sate-gym play. Your earlier moves are saved. If it has stopped, run it again and open the new address.",
  unsure: "The page cannot reach sate-gym play, so your last choice may not be saved. If it has stopped, run it again and open the new address.",
  lost: "Your last choice was not saved, as the connection broke. Please make it again.",
  picture: "A picture could not be read, so this turn cannot be shown. The page keeps trying.",
};
let state = null;
// In practice, what follows an answer waits here while the answer is on show beside its views.
let upcoming = null;
let selected = null;
let busy = false;
let images = new Map();

// A second press this soon after a choice is a slip of the finger: nobody has looked at the new view yet.
const settling = (wanted) => new Promise((resolve) => setTimeout(resolve, wanted ? DOUBLE_MS : 0));

// `unconfirmed` is the ticket of a choice that was sent but never answered.
async function ask(route, body, unconfirmed = body?.ticket) {
  const settled = settling(route === "choose");
  let trouble = unconfirmed ? "unsure" : "unreachable";
  setBusy(true);
  try {
    const response = await fetch(route, body && { method: "POST", body: JSON.stringify(body) });
    let next = await response.json();
    while (next.phase === "waiting") next = await (await fetch("state")).json();
    const stale = response.status === 409;
    const lost = unconfirmed && next.ticket === unconfirmed;
    [trouble, unconfirmed] = ["picture", null];
    const loaded = new Map(await Promise.all((next.pictures ?? []).map(load)));
    warn(stale ? "stale" : lost && "lost");
    if (route === "choose" && !stale && next.previous) showVerdict(next, loaded);
    else show(next, loaded);
    await settled;
    setBusy(false);
  } catch {
    warn(trouble);
    setTimeout(() => ask("state", undefined, unconfirmed), RETRY_MS);
  }
}

// A turn is shown only once its views are here, so that a question is never seen beside the last one's picture.
async function load(name) {
  const image = images.get(name) ?? html("img", { src: `picture/${name}`, alt: "A view of the scene" });
  await image.decode();
  return [name, image];
}

function warn(trouble) {
  byId("trouble").hidden = !trouble;
  byId("trouble").textContent = TROUBLES[trouble] ?? "";
}

function setBusy(value) {
  busy = value;
  byId("game").setAttribute("aria-busy", value);
}

function choose(letter) {
  if (!busy && !upcoming && state.legal?.includes(letter)) ask("choose", { ticket: state.ticket, letter });
}

function goOn() {
  if (!busy) show(...upcoming);
}

function select(letter) {
  if (upcoming) return;
  selected = state.legal.includes(letter) ? letter : null;
  for (const button of byId("options").children) button.setAttribute("aria-pressed", button.value === selected);
  byId("answer").disabled = !selected;
}

const arrival = (place) => (place ? { X: "left", Y: "right" }[state.moves[place - 1]] : "start");

function lookAt(place) {
  const caption = (at) => (state.ring ? `Turn ${at + 1}: ${at ? "after moving " : "the "}${arrival(at)}` : `View ${at + 1}`);
  const pictures = state.pictures.map((name, at) => ({ node: images.get(name), caption: caption(at) }));
  const shown = state.ring ? [place] : [...pictures.keys()];
  byId("stage").className = shown.length > 1 ? "many" : "";
  byId("stage").replaceChildren(...shown.map((at) => enlargeable(pictures, at)));
  [...byId("history").children].forEach((button, other) => button.setAttribute("aria-pressed", other === place));
}

function thumbnail(name, place) {
  const image = images.get(name);
  const copy = html("canvas", { width: 240, height: Math.max(1, Math.round((240 * image.naturalHeight) / image.naturalWidth)) });
  Object.assign(copy.getContext("2d"), { imageSmoothingQuality: "high" }).drawImage(image, 0, 0, copy.width, copy.height);
  return html("button", { type: "button", click: () => lookAt(place) }, copy, place + 1, html("span", {}, `. ${arrival(place)}`));
}

// Focus leaves the button that was pressed, so that Enter cannot press it again.
const rest = () => byId(byId("opening").hidden ? (state.phase === "turn" ? "question" : "ending") : "start").focus({ preventScroll: true });

function show(next, loaded = images) {
  [state, images, upcoming] = [next, loaded, null];
  const playing = state.phase === "turn";
  const opening = playing && !sessionStorage.getItem(location.pathname);
  byId("progress").textContent = playing ? `Question ${state.done + 1} of ${state.total}` : `${state.done} of ${state.total} answered`;
  byId("bar").style.width = `${(100 * state.done) / state.total}%`;
  byId("opening").hidden = !opening;
  byId("game").hidden = byId("help").hidden = !playing || opening;
  byId("stop").hidden = !playing;
  byId("ending").hidden = playing;
  if (playing) showTurn();
  else showEnding();
  rest();
  scrollTo(0, 0);
}

function showControls(...wanted) {
  for (const control of byId("controls").children) control.hidden = !wanted.includes(control.id);
  requestAnimationFrame(countCovered);
}

// The controls stay on a small screen, and so may cover the last options.
function countCovered() {
  const edge = byId("controls").getBoundingClientRect().top;
  const covered = [...byId("options").children].filter((option) => option.getBoundingClientRect().bottom > edge + 8).length;
  byId("more").hidden = !covered;
  byId("more").textContent = `${count(covered, "more option")} ↓`;
}

function showVerdict(next, loaded) {
  upcoming = [next, loaded];
  const { choice, answer } = next.previous;
  const words = (letter) => `“${state.options[LETTERS.indexOf(letter)]}”`;
  for (const button of byId("options").children) {
    button.className = button.value === answer ? "good" : button.value === choice ? "bad" : "";
    button.disabled = true;
  }
  byId("verdict").className = `pill ${choice === answer ? "good" : "bad"}`;
  byId("verdict").textContent = choice === answer ? `Right: ${words(answer)}` : `Wrong. You chose ${words(choice)}, but the answer is ${words(answer)}`;
  byId("last-turn").hidden = byId("help").hidden = true;
  byId("stop").hidden = next.phase !== "turn";
  showControls("verdict", "next");
  rest();
}

function showTurn() {
  const turn = state.moves.length + 1;
  const canMove = state.legal.includes("X");
  byId("instructions").textContent = state.instructions;
  byId("move-keys").hidden = !state.ring;
  byId("turn").textContent = state.ring ? `Turn ${turn} of ${state.max_turns}` : `${count(state.pictures.length, "view")} of one instant`;
  byId("ring").textContent = state.ring ? `${state.ring} cameras` : "";
  byId("question").textContent = state.question;
  const option = (text, place) =>
    text && html("button", { type: "button", value: LETTERS[place], click: () => select(LETTERS[place]) }, html("kbd", {}, LETTERS[place]), text);
  byId("options").replaceChildren(...state.options.map(option).filter(Boolean));
  showControls("answer", ...(canMove ? "XY" : ""));
  byId("last-turn").hidden = !state.ring || canMove;
  byId("history").replaceChildren(...(state.ring ? state.pictures.map(thumbnail) : []));
  lookAt(state.pictures.length - 1);
  select(null);
}

function showEnding() {
  const figure = ([label, text, spread, meaning]) => [
    html("div", {}, html("b", {}, text), spread && html("span", { class: "faint small" }, spread)),
    html("p", {}, html("b", {}, label), meaning),
  ];
  const ranges = state.figures?.some(([, , spread]) => spread);
  const [title, next] = {
    finished: ["All done", "The terminal names the run's folder, for sate-gym report and sate-gym leaderboard."],
    stopped: ["Saved", "Run the same command again to go on from this turn."],
    failed: ["The game had to stop", "Once that is mended, run the same command again. It goes on from the last turn that was saved."],
  }[state.phase];
  byId("ending").replaceChildren(
    html("h2", {}, title),
    html("p", { class: "alarm", hidden: !state.problem }, state.problem),
    html("div", { class: "figures" }, (state.figures ?? []).map(figure)),
    html("p", { class: "faint", hidden: !ranges }, "The range under a figure is its 95% interval: where it would probably lie over many more such questions."),
    html("p", { class: "faint" }, `${next} You can close this page.`),
  );
}

function showOpening(wanted) {
  if (wanted) sessionStorage.removeItem(location.pathname);
  else sessionStorage.setItem(location.pathname, "read");
  show(state);
}

document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") return event.preventDefault(); // a held key would press a button again and again
  if (byId("game").hidden || !isShortcut(event)) return;
  const key = event.key.toUpperCase();
  const letter = /^[A-E]$/.test(key) && key; // not digits, which the options of a counting question already are
  const tabbedTo = event.target.matches("button:focus-visible") && event.target.value !== selected;
  const confirms = key === "ENTER" && !tabbedTo;
  if (!letter && !confirms && !MOVES[key]) return;
  event.preventDefault();
  if (event.repeat) return;
  rest();
  if (letter) select(letter);
  else if (confirms && upcoming) goOn();
  else choose(confirms ? selected : MOVES[key]);
});
for (const move of "XY") byId(move).addEventListener("click", () => choose(move));
byId("answer").addEventListener("click", () => choose(selected));
byId("more").addEventListener("click", () => byId("game").scrollIntoView(false));
byId("next").addEventListener("click", goOn);
for (const type of ["scroll", "resize"]) addEventListener(type, countCovered);
new ResizeObserver(countCovered).observe(byId("stage"));
document.addEventListener("viewerclose", rest);
document.addEventListener("click", (event) => event.detail && state && event.target.closest("main button") && rest());
byId("stop").addEventListener("click", () => ask("stop", {}));
byId("start").addEventListener("click", () => showOpening(false));
byId("help").addEventListener("click", () => showOpening(true));
ask("state");
