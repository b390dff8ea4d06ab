// The one viewer, for reports and for play. It zooms by tap, pinch, wheel and keys, and Back closes it.
const MAX_ZOOM = 12;
const TAP_ZOOM = 2.5;

function shapeOf(node) {
  const { width, height } = node.viewBox?.baseVal ?? { width: node.naturalWidth, height: node.naturalHeight };
  return width / height || 1;
}

// How wide a picture is when the whole of it is fitted into an element.
const fittedWidth = (node, { clientWidth, clientHeight }) => Math.min(clientWidth, clientHeight * shapeOf(node));

// Lets the picture in `stage` be zoomed and dragged. A scale of 1 shows the whole of it.
function zoomable(stage, picture, changed) {
  const fingers = new Map();
  const view = { scale: 1, dragged: 0, zoom };
  function zoom(scale, at) {
    const [node, room] = [stage.firstChild, stage.getBoundingClientRect()];
    const { x, y } = at ?? { x: room.x + room.width / 2, y: room.y + room.height / 2 };
    const before = node.getBoundingClientRect();
    view.scale = Math.max(1, Math.min(scale, MAX_ZOOM));
    const width = view.scale * fittedWidth(picture(), stage);
    Object.assign(node.style, { width: `${width}px`, height: `${width / shapeOf(picture())}px` });
    const after = node.getBoundingClientRect();
    const growth = after.width / before.width;
    stage.scrollBy(after.x + (x - before.x) * growth - x, after.y + (y - before.y) * growth - y);
    changed();
  }
  const point = (event) => ({ x: event.clientX, y: event.clientY });
  const distance = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);
  const lift = (event) => fingers.delete(event.pointerId);
  function pointerdown(event) {
    if (!fingers.size) view.dragged = 0;
    fingers.set(event.pointerId, point(event));
  }
  function pointermove(event) {
    const [from, to] = [fingers.get(event.pointerId), point(event)];
    if (!from) return;
    const other = [...fingers.values()].find((finger) => finger !== from);
    fingers.set(event.pointerId, to);
    view.dragged += distance(from, to);
    if (other) zoom((view.scale * distance(to, other)) / (distance(from, other) || 1), other);
    else stage.scrollBy(from.x - to.x, from.y - to.y);
  }
  function wheel(event) {
    event.preventDefault();
    zoom(view.scale * 2 ** Math.max(-0.3, Math.min(-event.deltaY / 100, 0.3)), point(event));
  }
  const dragstart = (event) => event.preventDefault();
  filled(stage, { pointerdown, pointermove, pointerup: lift, pointerleave: lift, pointercancel: lift, wheel, dragstart }, []);
  return view;
}

// Shows one of `pictures`, starting at `place`. Each is { node, caption }, and may have a `note`.
// `moved` is told the place of each picture that the viewer turns to, and `opener` is where it was on the page.
function enlarge(pictures, place = 0, moved = () => {}, opener = null) {
  if (pictures instanceof Element) pictures = [{ node: pictures, caption: pictures.getAttribute("alt") }];
  const stage = html("div", { class: "picture", "data-single-click": "", click: tapped });
  const caption = html("p", { id: "viewer-caption", "aria-live": "polite" });
  const note = html("small");
  const button = (label, sign, click) => html("button", { type: "button", "aria-label": label, title: label, click }, sign);
  const previous = button("Previous", "←", () => show(place - 1));
  const next = button("Next", "→", () => show(place + 1));
  const smaller = button("Zoom out", "−", () => view.zoom(view.scale / 1.5));
  const larger = button("Zoom in", "+", () => view.zoom(view.scale * 1.5));
  const close = button("Close", "✕", leave);
  const view = zoomable(stage, () => pictures[place].node, () => {
    stage.classList.toggle("zoomed", view.scale > 1);
    smaller.setAttribute("aria-disabled", view.scale === 1);
    larger.setAttribute("aria-disabled", view.scale === MAX_ZOOM);
  });
  const refit = () => view.zoom(view.scale);
  function show(wanted) {
    place = Math.max(0, Math.min(wanted, pictures.length - 1));
    caption.textContent = pictures[place].caption + (pictures.length > 1 ? ` (${place + 1} of ${pictures.length})` : "");
    note.textContent = pictures[place].note ?? "";
    const node = pictures[place].node.cloneNode(true);
    node.style.cssText = stage.firstChild?.style.cssText ?? ""; // the same size, so that the same part stays on show
    stage.replaceChildren(node);
    refit();
    // Not `disabled`, which would drop the focus out of the viewer.
    previous.setAttribute("aria-disabled", place === 0);
    next.setAttribute("aria-disabled", place === pictures.length - 1);
    moved(place);
  }
  function tapped(event) {
    if (view.dragged > 8) return;
    if (event.target === stage) leave();
    else view.zoom(view.scale > 1 ? 1 : TAP_ZOOM, { x: event.clientX, y: event.clientY });
  }
  function keydown(event) {
    const press = (control) => () => control.click();
    const pan = (right, down) => () => stage.scrollBy(80 * right, 80 * down);
    const deed = {
      ArrowLeft: event.shiftKey ? pan(-1, 0) : press(previous),
      ArrowRight: event.shiftKey ? pan(1, 0) : press(next),
      ArrowUp: pan(0, -1),
      ArrowDown: pan(0, 1),
      Home: () => show(0),
      End: () => show(Infinity),
      "+": press(larger),
      "=": press(larger),
      "-": press(smaller),
      Escape: leave,
    }[event.key];
    if (!deed || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    deed();
  }
  function leave() {
    if (!dialog.isConnected) return;
    removeEventListener("popstate", leave);
    removeEventListener("resize", refit);
    dialog.close();
    dialog.remove();
    if (history.state?.viewer) history.back();
    document.dispatchEvent(new Event("viewerclose"));
  }
  const controls = html("div", {}, pictures.length > 1 && [previous, next], smaller, larger, close);
  const footer = html("footer", {}, html("div", {}, caption, note), controls);
  const dialog = html("dialog", { class: "viewer", "aria-labelledby": caption.id, keydown, close: leave }, stage, footer);
  document.body.append(dialog);
  dialog.showModal();
  show(place);
  close.focus();
  // On a phone the page already shows it as wide as the screen, so to enlarge it is to zoom in.
  const gain = opener && fittedWidth(pictures[place].node, stage) / fittedWidth(pictures[place].node, opener);
  if (gain && gain < 1.25) view.zoom(2 / gain);
  if (!history.state?.viewer) history.pushState({ viewer: true }, "");
  addEventListener("popstate", leave);
  addEventListener("resize", refit);
}

// The picture at `place`, in a button that opens the viewer by click, tap or keyboard.
function enlargeable(pictures, place) {
  const click = (event) => enlarge(pictures, place, undefined, event.currentTarget);
  return html("button", { type: "button", class: "zoom", "aria-label": `Enlarge: ${pictures[place].caption}`, click }, pictures[place].node);
}
