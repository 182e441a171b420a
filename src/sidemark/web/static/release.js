// The page on which one image or report of a release is decided.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const fields = one("#answer").elements;
const rows = all(".doubt-row");

// Each answer is k for keep, r for remove, or ? until it is given.
const answers = [...fields.doubts.value];
const byHand = fields.by_hand.value.split(";").slice(0, -1).map((at) => at.split(",").map(Number));
let current = Math.max(0, answers.indexOf("?"));
let [seen, changed] = [false, false];

function show() {
  fields.doubts.value = answers.join("");
  fields.by_hand.value = byHand.map((place) => `${place};`).join("");
  one(".report") ? showReport() : showBoxes();
  for (const part of all("[data-doubt]")) {
    part.dataset.state = answers[part.dataset.doubt];
    part.ariaCurrent = +part.dataset.doubt === current;
  }
  for (const button of all("[data-answer]")) {
    button.ariaPressed = button.dataset.answer === button.closest("[data-doubt]").dataset.state;
  }
  const left = answers.filter((answer) => answer === "?").length;
  one("#left").textContent = left ? `${left} of ${answers.length} still to answer.` : "";
  one("#by-hand").textContent = `${byHand.length} marked`;
  one("#undo").disabled = !byHand.length;
  for (const button of all("[value=release]")) button.disabled = left > 0 || !seen;
}

function change(what) {
  what();
  changed = true;
  show();
}

function goTo(number) {
  current = number;
  show();
  for (const part of all(`.doubt-row[aria-current=true], .report [aria-current=true]`)) {
    part.scrollIntoView({ block: "nearest" });
  }
}

function answer(number, letter) {
  const { word } = rows[number].dataset;
  change(() => rows.forEach((row, at) => {
    if (at === number || (word && row.dataset.word === word)) answers[at] = letter;
  }));
  const next = [answers.indexOf("?", number), answers.indexOf("?")].find((at) => at >= 0);
  goTo(next ?? number);
}

addEventListener("keydown", (event) => {
  if (!rows.length || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const [letter, step] = [{ k: "k", b: "r" }[key], { arrowup: -1, arrowdown: 1 }[key]];
  // A key that is held down must not answer the doubts that follow.
  if (letter && !event.repeat) answer(current, letter);
  if (step) goTo(Math.min(rows.length - 1, Math.max(0, current + step)));
  if (letter || step) event.preventDefault();
});
for (const button of all("[data-answer]")) {
  button.onclick = () => answer(+button.closest("[data-doubt]").dataset.doubt, button.dataset.answer);
}
one("#undo").onclick = () => change(() => byHand.pop());

// Enter on a link or button that has the focus must press that, and not release.
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("a, button:not([type=button])")) event.stopPropagation();
}, true);
addEventListener("submit", () => (changed = false));
addEventListener("beforeunload", (event) => changed && byHand.length && one("#answer") && event.preventDefault());

// Nothing is released until it has been on the screen for longer than a double tap.
const allow = () => setTimeout(() => ((seen = true), show()), 250);

// A report. Places count code points, as the server does.

function showReport() {
  const shown = [];
  let removing = false;
  for (const piece of all("#before [data-start]")) {
    const { start, replacement, doubt } = piece.dataset;
    const characters = [...piece.textContent];
    const marked = characters.map((_, at) => byHand.some(([from, to]) => from <= +start + at && +start + at < to));
    const replaced = replacement !== undefined && (doubt === undefined || answers[doubt] === "r");
    const copy = piece.cloneNode();
    characters.forEach((character, at) => {
      const gone = marked[at] || (replaced && marked.includes(true));
      if (gone && !removing) copy.append(Object.assign(document.createElement("mark"), { textContent: "[REMOVED]" }));
      if (!gone && !(replaced && at)) copy.append(replaced ? replacement : character);
      removing = gone;
    });
    copy.normalize();
    shown.push(copy);
  }
  one("#after .report").replaceChildren(...shown);
}

function removeSelection() {
  const [text, selection] = [one("#before .report"), getSelection()];
  if (selection.isCollapsed || !text.contains(selection.anchorNode)) return;
  const range = selection.getRangeAt(0);
  const upTo = (node, offset) => {
    const before = new Range();
    before.selectNodeContents(text);
    if (before.comparePoint(node, offset) < 0) return 0;
    if (text.contains(node)) before.setEnd(node, offset);
    return [...before.toString()].length;
  };
  const characters = [...text.textContent];
  let [from, to] = [upTo(range.startContainer, range.startOffset), upTo(range.endContainer, range.endOffset)];
  // Half of a name is no safer than all of it.
  const inWord = (at) => /[\p{L}\p{N}\p{M}]/u.test(characters[at] ?? "");
  while (from < to && /\s/.test(characters[from])) from++;
  while (from < to && /\s/.test(characters[to - 1])) to--;
  while (from < to && inWord(from) && inWord(from - 1)) from--;
  while (from < to && inWord(to - 1) && inWord(to)) to++;
  selection.removeAllRanges();
  if (from < to) change(() => byHand.push([from, to]));
}

// An image. Both pictures zoom together.

function showBoxes(drawing) {
  const boxes = [...byHand, ...(drawing ? [drawing] : [])];
  for (const group of all(".drawn")) {
    group.replaceChildren(...boxes.map(([x, y, right, bottom]) => {
      const box = document.createElementNS(group.namespaceURI, "rect");
      for (const [name, value] of Object.entries({ x, y, width: right - x, height: bottom - y })) box.setAttribute(name, value);
      return box;
    }));
  }
}

function startPictures(pictures) {
  const { width, height } = pictures[0].viewBox.baseVal;
  const within = (value, most) => Math.min(most, Math.max(0, value));
  const view = (...box) => pictures.forEach((picture) => picture.setAttribute("viewBox", box.join(" ")));
  for (const picture of pictures) {
    const at = ({ clientX, clientY }) => new DOMPoint(clientX, clientY).matrixTransform(picture.getScreenCTM().inverse());
    const between = (a, b) => [
      within(Math.floor(Math.min(a.x, b.x)), width), within(Math.floor(Math.min(a.y, b.y)), height),
      within(Math.ceil(Math.max(a.x, b.x)), width), within(Math.ceil(Math.max(a.y, b.y)), height),
    ];
    let began;
    picture.onpointerdown = (event) => {
      began = event.button ? undefined : event;
      picture.setPointerCapture(event.pointerId);
    };
    picture.onpointermove = (event) => began && showBoxes(between(at(began), at(event)));
    picture.onpointercancel = () => ((began = undefined), show());
    picture.onpointerup = (event) => {
      if (!began) return;
      const box = between(at(began), at(event));
      const dragged = Math.min(Math.abs(event.clientX - began.clientX), Math.abs(event.clientY - began.clientY)) > 3;
      began = undefined;
      dragged && box[0] < box[2] && box[1] < box[3] ? change(() => byHand.push(box)) : show();
    };
    picture.onwheel = (event) => {
      event.preventDefault();
      const [now, { x, y }] = [picture.viewBox.baseVal, at(event)];
      const wide = Math.min(width, Math.max(width / 16, now.width * (event.deltaY < 0 ? 0.8 : 1.25)));
      const [by, high] = [wide / now.width, (wide * height) / width];
      view(within(x + (now.x - x) * by, width - wide), within(y + (now.y - y) * by, height - high), wide, high);
    };
    picture.ondblclick = () => view(0, 0, width, height);
    picture.querySelector("image").decode().then(
      () => picture.closest("#after") && allow(),
      () => (picture.parentNode.querySelector(".notice").hidden = false),
    );
  }
}

const pictures = all(".sides svg");
pictures.length ? startPictures(pictures) : allow();
if (one(".report")) addEventListener("pointerup", () => setTimeout(removeSelection));
show();
