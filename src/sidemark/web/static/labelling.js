// The form of one image's labels, and its boxes, which are kept in stored pixels.

const form = document.querySelector("#labels");
const [viewer, svg] = [".viewer", ".film svg"].map((name) => document.querySelector(name));
const [save, incomplete] = ["#save", "#incomplete"].map((name) => form.querySelector(name));
const { width, height } = svg?.viewBox.baseVal ?? {};
const fields = form.elements;
const cell = form.querySelector("[name=boxes]");
const NAMES = { L: "left box", R: "right box", "?": "press L or R" };
const within = (value, low, high) => Math.min(high, Math.max(low, value));

const parsed = (text) =>
  text.split(";").filter(Boolean).map((each) => {
    const [letter, ...edges] = each.split(" ");
    return { letter, edges: edges.map(Number) };
  });
let boxes = parsed(cell.value);
let selected = null;
let boxesInDoubt = "toChoose" in cell.dataset;

let chosenSide = fields.side?.value;
const SMALLEST = 3; // pixels that a box is wide and high

// A marker hides the boxes that it rules out without losing them, since its key may have been a slip.
const RULED_OUT = { none: "LR?", other: "LR?", L: "R", R: "L" };
const shown = () => boxes.filter((box) => !RULED_OUT[fields.marker.value]?.includes(box.letter));
const lettersOf = (some) => new Set(some.map((box) => box.letter).filter((letter) => letter !== "?"));

function choose(name, value) {
  const select = fields[name] instanceof HTMLSelectElement;
  if (select) fields[name].selectedIndex = [...fields[name].options].findLastIndex((o) => o.value === value);
  else fields[name]?.forEach((radio) => (radio.checked = radio.value === value));
}

function markerChanged() {
  const sides = [fields.marker.value, chosenSide];
  // The side is not known for as long as the marker says otherwise, unless it is chosen again.
  const opposed = sides.includes("L") && sides.includes("R");
  if (form.querySelector("[name=side]:checked")) choose("side", opposed ? "" : chosenSide);
}

// "Both" stands while the first of its two boxes is being drawn.
function lettersChanged(drawing = false) {
  const [letters, before] = [lettersOf(boxes), fields.marker.value];
  const stands = before === "unsure" || (before === "both" && drawing && boxes.length === 1);
  if (letters.size && !stands) choose("marker", letters.size > 1 ? "both" : [...letters][0]);
  if (fields.marker.value !== before) markerChanged();
}

function element(name, attributes, text) {
  const made = document.createElementNS(svg.namespaceURI, name);
  for (const pair of Object.entries(attributes)) made.setAttribute(...pair);
  made.textContent = text;
  return made;
}

function drawn(box) {
  const [x0, y0, x1, y1] = box.edges;
  const [unit, atEnd] = [Math.max(width, height) / 50, x0 > width / 2];
  const frame = { x: x0, y: y0, width: x1 - x0, height: y1 - y0, class: box === selected ? "selected" : "" };
  const [y, dy] = y1 + 2 * unit < height ? [y1, "1.2em"] : [y0, "-.5em"];
  const place = { x: atEnd ? x1 : x0, y, dy, "text-anchor": atEnd ? "end" : "start" };
  return [element("rect", frame), element("text", place, NAMES[box.letter])];
}

function listed(box) {
  const row = document.querySelector("#box-row").content.firstElementChild.cloneNode(true);
  const [letter, place, button] = row.children;
  [row.ariaCurrent, letter.value, place.textContent] = [box === selected, box.letter, box.edges.join(" ")];
  letter.onchange = () => setLetter(box, letter.value);
  button.onclick = () => remove(box);
  return row;
}

function show() {
  if (!shown().includes(selected)) selected = null;
  cell.value = shown().map((box) => [box.letter, ...box.edges].join(" ")).join(";");
  svg?.replaceChildren(...shown().flatMap(drawn));
  form.querySelector("#boxes").replaceChildren(...shown().map(listed));
  incomplete.hidden = true;
  keepDraft();
}

function say(text) {
  [incomplete.textContent, incomplete.hidden] = [text, false];
}

// Unsaved work is kept for the life of the tab, so it outlasts a skip, a reload and signing in again.

const questions = [...form.querySelectorAll("[data-column]")];
const answerTo = (question) => question.querySelector(":checked:enabled")?.value ?? null;
const answers = () => JSON.stringify([questions.map(answerTo), cell.value, boxesInDoubt]);
const atFirst = answers();
const earlier = save && JSON.parse(sessionStorage.getItem(form.dataset.draft));
const unsaved = () => answers() !== atFirst || "refused" in form.dataset;
let [sending, warned] = [false, null];

function keepDraft() {
  if (!save) return;
  const draft = { seen: fields.seen.value, atFirst, now: answers() };
  if (unsaved()) sessionStorage.setItem(form.dataset.draft, JSON.stringify(draft));
  else sessionStorage.removeItem(form.dataset.draft);
}

function restoreDraft() {
  // A draft of another state of the image has been saved since, or is out of date.
  if (earlier?.seen !== fields.seen.value || earlier.atFirst !== atFirst || earlier.now === atFirst) return;
  const [values, drawn, inDoubt] = JSON.parse(earlier.now);
  questions.forEach((question, at) => values[at] !== null && choose(question.dataset.column, values[at]));
  [boxes, boxesInDoubt] = [parsed(drawn), inDoubt];
  chosenSide = fields.side?.value || chosenSide;
  show();
  say("Your changes to this image are restored. They are not saved yet.");
}

function askBeforeLeaving(event) {
  const link = event.target.closest("a[href], header button");
  if (!link || !unsaved() || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const again = warned === link.href + answers();
  [sending, warned] = [again, link.href + answers()];
  if (again) return;
  event.preventDefault();
  say("Your changes are not saved. Press Enter to save them, or do that again to leave.");
}

async function send() {
  sending = true;
  const status = await fetch("/session").then((answer) => answer.status, () => 0);
  if (status === 204) return form.submit();
  if (status === 401) return location.replace(location.href); // to sign in, and then back here
  sending = false;
  say("Nothing was saved, because the site does not answer. Your changes are still here.");
}

function setLetter(box, letter) {
  boxes = shown();
  box.letter = letter;
  lettersChanged(true);
  show();
}

function remove(box) {
  boxes = shown().filter((each) => each !== box);
  lettersChanged();
  show();
}

function add(edges) {
  // No letter is guessed: a second box, or one beside no chosen side, asks for its own.
  const marker = fields.marker.value;
  boxes = shown();
  if (["none", "other"].includes(marker)) fields.marker.forEach((radio) => (radio.checked = false));
  selected = { letter: ["L", "R"].includes(marker) && !boxes.length ? marker : "?", edges };
  boxes.push(selected);
  boxesInDoubt = false;
  show();
}

function moved([x0, y0, x1, y1], dx, dy) {
  [dx, dy] = [within(dx, -x0, width - x1), within(dy, -y0, height - y1)];
  return [x0 + dx, y0 + dy, x1 + dx, y1 + dy];
}

// The box between two points, or null where too little of it lies on the image to hold a letter.
function spanning([ax, ay], [bx, by]) {
  const [x0, x1] = [Math.min(ax, bx), Math.max(ax, bx)].map((x) => within(x, 0, width));
  const [y0, y1] = [Math.min(ay, by), Math.max(ay, by)].map((y) => within(y, 0, height));
  return Math.min(x1 - x0, y1 - y0) >= Math.max(SMALLEST, SMALLEST / scale()) ? [x0, y0, x1, y1] : null;
}

// The image is centred in its frame, which the viewer scales and moves.
function scale() {
  const frame = svg.getBoundingClientRect();
  return Math.min(frame.width / width, frame.height / height);
}
function inPixels(x, y) {
  const frame = svg.getBoundingClientRect();
  const fromCentre = [x - frame.x - frame.width / 2, y - frame.y - frame.height / 2];
  return fromCentre.map((far, axis) => Math.round(far / scale() + [width, height][axis] / 2));
}

// What a drag from this point does with each place that it reaches.
function grabbed(start) {
  const [x, y] = start;
  const reachable = svg.style.visibility ? [] : [selected, ...shown()].filter(Boolean);
  for (const box of reachable) {
    const edges = box.edges;
    const [x0, y0, x1, y1] = edges;
    const tolerance = Math.min(8 / scale(), (x1 - x0) / 3, (y1 - y0) / 3);
    const opposite = (at, low, high) =>
      Math.abs(at - low) <= tolerance ? high : Math.abs(at - high) <= tolerance ? low : null;
    const anchor = [opposite(x, x0, x1), opposite(y, y0, y1)];
    const corner = !anchor.includes(null);
    if (corner || (x0 <= x && x <= x1 && y0 <= y && y <= y1)) {
      selected = box;
      return (to) => (box.edges = corner ? (spanning(anchor, to) ?? edges) : moved(edges, to[0] - x, to[1] - y));
    }
  }
  selected = null;
  return (to) => {
    const edges = spanning(start, to);
    if (edges && selected) selected.edges = edges;
    else if (edges) add(edges);
    else if (selected) remove(selected);
  };
}

function startDrawing() {
  let drag = null;
  viewer.addEventListener("pointerdown", (event) => {
    if (event.button || event.shiftKey || event.ctrlKey || event.metaKey) return;
    document.activeElement.blur();
    drag = { from: event, begun: false, to: grabbed(inPixels(event.clientX, event.clientY)) };
    show();
  });
  // On the way down, so that the viewer does not also pan.
  const follow = (event) => {
    if (!drag) return;
    event.stopPropagation();
    drag.begun ||= Math.hypot(event.clientX - drag.from.clientX, event.clientY - drag.from.clientY) > 3;
    if (drag.begun) drag.to(inPixels(event.clientX, event.clientY));
    show();
  };
  addEventListener("pointermove", follow, true);
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (drag = null));
}

function nudge(key, resize) {
  const step = Math.max(1, Math.round(3 / scale()));
  const direction = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] }[key];
  const [dx, dy] = direction.map((sign) => sign * step);
  const [x0, y0, x1, y1] = selected.edges;
  const corner = [Math.max(x0 + 1, x1 + dx), Math.max(y0 + 1, y1 + dy)];
  selected.edges = resize ? (spanning([x0, y0], corner) ?? selected.edges) : moved(selected.edges, dx, dy);
  show();
}

// A list takes only the letters that spell one of its names, from when the keyboard entered it.
let typed = null;
function inList(list, event) {
  const key = event.key.toLowerCase();
  const named = typed !== null && [...list.options].find((each) => !each.disabled && each.text.toLowerCase().startsWith(typed + key));
  if (named) return () => ((typed += key), (named.selected = true), list.onchange?.(), show());
  if (key === "enter" && typed !== null) return () => list.blur();
  if (key !== "enter" && !/^\S$/.test(key)) return null;
  return () => (list.blur(), document.body.dispatchEvent(new KeyboardEvent("keydown", event)));
}

// What the key does here, if anything. The rest are the viewer's and the page's.
function actionOf(event) {
  const [key, { shiftKey, target }] = [event.key.toLowerCase(), event];
  if (target.matches("select")) return inList(target, event);
  if (key === "enter") return !target.matches("a, button") && (() => save.click());
  if (selected) {
    if (key.startsWith("arrow")) return () => nudge(key, shiftKey);
    if (key === "l" || key === "r") return () => setLetter(selected, key.toUpperCase());
    if (key === "delete" || key === "backspace") return () => remove(selected);
    if (key === "escape") return () => ((selected = null), show());
  }
  const having = (name) => [...form.querySelectorAll(`[data-${name}]`)].find((each) => each.dataset[name] === key);
  if (having("choose")) return () => having("choose").click();
  const choices = [...(having("next")?.querySelectorAll("input, select") ?? [])];
  const next = (choices.findIndex((radio) => radio.checked) + 1) % choices.length;
  return choices.length && (() => (choices[next].matches("select") ? choices[next].focus() : choices[next].click()));
}

function whyIncomplete() {
  if (shown().some((box) => box.letter === "?")) return "Give each box its letter: select it, and press L or R.";
  const open = questions.find((each) => answerTo(each) === null);
  if (open) return `Choose the ${open.ariaLabel.toLowerCase()} first.`;
  const noLetter = ["none", "other"].includes(fields.marker.value);
  if (boxesInDoubt && !noLetter) return "Take one reviewer's boxes with 1 or 2, or draw the right one.";
}

function start() {
  startDrawing();
  const keyed = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const action = sending ? () => {} : actionOf(event);
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    // A key that is held down must not answer the images that follow.
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  };
  addEventListener("keydown", keyed, true);
  addEventListener("focusin", () => (typed = ""));
  for (const kind of ["click", "change"]) addEventListener(kind, () => (typed = null));
  addEventListener("click", askBeforeLeaving);
  // A page that has been emptied, as its session has ended, must be free to go.
  addEventListener("beforeunload", (event) => form.isConnected && !sending && unsaved() && event.preventDefault());
  // A click must not leave the focus where Enter would press the same button again.
  addEventListener("click", (event) => event.detail && !event.target.closest("select") && setTimeout(() => document.activeElement.blur()));

  form.onchange = ({ target }) => {
    if (target.name === "marker") {
      const relabels = ["L", "R"].includes(target.value) && lettersOf(boxes).size < 2;
      if (relabels) boxes.forEach((box) => (box.letter = target.value));
      markerChanged();
    }
    if (target.name === "side") chosenSide = target.value;
    if (target.name) show();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    event.stopPropagation();
    const why = whyIncomplete();
    if (why) say(why);
    else if (!sending) send();
  };
  form.querySelector("#add-box").onclick = () => {
    const frame = viewer.getBoundingClientRect();
    const [x, y] = inPixels(frame.x + frame.width / 2, frame.y + frame.height / 2);
    const half = Math.min(Math.ceil(Math.max(width, height, 100) / 50), width >> 1, height >> 1);
    add(moved([0, 0, 2 * half, 2 * half], x - half, y - half));
  };
  form.querySelector("#next-box").onclick = () => {
    selected = shown()[shown().indexOf(selected) + 1] ?? null;
    show();
  };
  form.querySelector("#proposed")?.addEventListener("click", ({ currentTarget }) => {
    [boxes, boxesInDoubt] = [parsed(currentTarget.dataset.boxes), false];
    lettersChanged();
    show();
  });
  for (const button of form.querySelectorAll("[data-take]")) {
    button.onclick = () => {
      const { boxes: theirs, ...labels } = JSON.parse(button.dataset.take);
      for (const pair of Object.entries(labels)) choose(...pair);
      [boxes, boxesInDoubt, chosenSide] = [parsed(theirs), false, labels.side];
      show();
    };
  }
  restoreDraft();
}

show();
if (save) start();
