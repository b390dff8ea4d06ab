// What every benchmark's script draws an episode with.
const DATA = JSON.parse(byId("data").textContent);

function pictureSource(number) {
  const jpeg = byId(`p${number}`)?.textContent;
  return jpeg ? `data:image/jpeg;base64,${jpeg}` : null;
}

// A picture for `enlargeable`, which joins `pictures`. There is none if the page lacks it.
function pictureButton(pictures, number, caption) {
  const src = pictureSource(number);
  return src && enlargeable(pictures, pictures.push({ node: html("img", { src, alt: caption }), caption, note: DATA.stored }) - 1);
}

// What the policy was sent, and how the page's pictures differ from that.
const sentNote = () => html("p", { class: "faint small sent" }, [DATA.sent, DATA.stored].filter(Boolean).join(" "));

const pill = (text, tone = "") => html("span", { class: `pill ${tone}` }, text);

function outcomePill(episode) {
  const { label, tone, part_of: whole } = DATA.outcomes[episode.outcome];
  return pill(whole ? `${DATA.outcomes[whole].label}: ${label.toLowerCase()}` : label, tone);
}

const shapedPill = (episode) => episode.shaped != null && pill(`shaped reward ${episode.shaped.toFixed(3)}`, "warn");

const origin = (episode) =>
  html("p", { class: "faint small origin" }, [`#${episode.index}`, episode.group, episode.scene].filter(Boolean).join(" · "));

const turnPills = (turn) => [turn.forced && pill("imposed"), turn.status && pill(turn.status, "warn")];

const turnCard = (title, note, pills, ...content) =>
  html("section", { class: "turn" }, html("header", {}, html("b", {}, title), html("span", { class: "faint" }, note), pills), content);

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
