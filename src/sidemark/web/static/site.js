const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);

// Keys. Each one presses the control that shows it.

let leaving = false;
addEventListener("submit", (event) => {
  if (leaving) event.preventDefault();
  leaving = event.target.method === "post";
});
addEventListener("pageshow", (event) => event.persisted && location.reload());
// A refusal answers a form, and reloading must not send that again.
if (one("[data-address]")) history.replaceState(null, "", one("[data-address]").dataset.address);

addEventListener("keydown", (event) => {
  // A dialog that has just closed keeps the focus for a moment.
  const field = event.target.matches("input:not([type=radio], [type=checkbox]), select") && !event.target.closest("dialog");
  if (field && event.key === "Escape") event.target.blur();
  const typing = field || one("dialog[open]");
  if (typing || leaving || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const step = { j: 1, arrowdown: 1, k: -1, arrowup: -1 }[key];
  const control = all("[data-key]").find((each) => each.dataset.key.split(" ").includes(key));
  if (!control && !(step && one("[data-row]"))) return;
  event.preventDefault();
  if (!control) return stepThroughRows(step);
  // A key that is held down must not decide the cases that follow.
  if (event.repeat && !control.dataset.view) return;
  control.matches("input") ? control.focus() : control.click();
});

function stepThroughRows(step) {
  const rows = all("[data-row]");
  rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
}

addEventListener("click", (event) => {
  const opener = event.target.closest("[data-confirm]");
  if (opener) {
    const dialog = document.getElementById(opener.dataset.confirm);
    dialog.showModal();
    // On a phone, the keyboard would cover the image.
    dialog.querySelector(phone.matches ? "[required], .primary" : "[name=note]").focus();
  }
  event.target.closest("[data-cancel]")?.closest("dialog").close();
});

const phone = matchMedia("(max-width: 700px)");
phone.onchange = () => all("[data-folded-on-phone]").forEach((part) => (part.open = !phone.matches));
phone.onchange();

// The viewer. Pixels are scaled and toned, and never flipped or turned.

function startViewer(viewer) {
  const film = viewer.querySelector(".film");
  const [picture, boxes] = film.children;
  const start = { zoom: 1, x: 0, y: 0, brightness: 1, contrast: 1, invert: false, hide: false };
  let view = { ...start };
  const within = (value, low, high) => Math.min(high, Math.max(low, value));

  function show(changes) {
    view = { ...view, ...changes };
    const [wide, high] = [viewer.clientWidth, viewer.clientHeight].map((n) => (n * view.zoom) / 2);
    [view.x, view.y] = [within(view.x, -wide, wide), within(view.y, -high, high)];
    film.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.zoom})`;
    film.style.setProperty("--zoom", view.zoom);
    const tones = `brightness(${view.brightness}) contrast(${view.contrast})`;
    picture.style.filter = `invert(${+view.invert}) ${tones}`;
    boxes.style.visibility = view.hide ? "hidden" : "";
    for (const name of ["invert", "hide"]) one(`[data-view=${name}]`).ariaPressed = view[name];
  }
  function zoom(factor, x = 0, y = 0) {
    const by = within(view.zoom * factor, 1, 16) / view.zoom;
    const moved = { x: x + (view.x - x) * by, y: y + (view.y - y) * by };
    show(view.zoom * by < 1.01 ? { zoom: 1, x: 0, y: 0 } : { zoom: view.zoom * by, ...moved });
  }
  const tone = (name, factor) => show({ [name]: within(view[name] * factor, 0.2, 6) });
  function fromCentre(x, y) {
    const frame = viewer.getBoundingClientRect();
    return [x - frame.x - frame.width / 2, y - frame.y - frame.height / 2];
  }
  function toMarker() {
    const wasZoomed = view.zoom > 1;
    show({ zoom: 1, x: 0, y: 0 });
    if (wasZoomed) return;
    const box = (boxes.querySelector("rect") ?? viewer).getBoundingClientRect();
    const [x, y] = fromCentre(box.x + box.width / 2, box.y + box.height / 2);
    show({ zoom: 3, x: -3 * x, y: -3 * y });
  }

  const tools = {
    in: () => zoom(1.3),
    out: () => zoom(1 / 1.3),
    marker: toMarker,
    brighter: () => tone("brightness", 1.15),
    darker: () => tone("brightness", 1 / 1.15),
    invert: () => show({ invert: !view.invert }),
    hide: () => show({ hide: !view.hide }),
    reset: () => show(start),
  };
  for (const button of all("[data-view]")) button.onclick = tools[button.dataset.view];
  viewer.ondblclick = tools.reset;
  viewer.oncontextmenu = (event) => event.preventDefault();
  viewer.onwheel = (event) => {
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, ...fromCentre(event.clientX, event.clientY));
  };
  viewer.onpointerdown = (event) => viewer.setPointerCapture(event.pointerId);
  viewer.onpointermove = ({ buttons, shiftKey, movementX, movementY }) => {
    if (buttons === 1 && !shiftKey) show({ x: view.x + movementX, y: view.y + movementY });
    else if (buttons) {
      tone("brightness", 1.004 ** -movementY);
      tone("contrast", 1.004 ** movementX);
    }
  };

  // No side can be given until its images have been on the screen for longer than a double tap.
  const allow = () => all("[data-needs-picture]").forEach((button) => (button.disabled = false));
  const others = Promise.all(all("[data-awaited]").map((each) => each.decode()));
  others.catch(() => leaving || one("[role=alert]") || location.replace(one("#scope").href));
  picture.decode().then(
    () => others.then(() => setTimeout(allow, 250), () => {}),
    () => ([viewer.hidden, one("#not-loaded").hidden] = [true, false]),
  );
}
all(".viewer").forEach(startViewer);

for (const thumbnail of all(".strip img")) {
  thumbnail.onerror = () => ([thumbnail.hidden, thumbnail.nextElementSibling.hidden] = [true, false]);
  if (thumbnail.complete && !thumbnail.naturalWidth) thumbnail.onerror();
}
one(".strip [aria-current]")?.scrollIntoView({ block: "nearest" });

// A page is shown only while its session lasts. Asking does not prolong that.

const inBackground = (address) =>
  fetch(address, { headers: { "X-Background": "1" }, signal: AbortSignal.timeout(30000) });

let confirmed = Date.now();
async function watchSession() {
  const status = await inBackground("/session").then((answer) => answer.status, () => 0);
  if (status === 204) confirmed = Date.now();
  if (status !== 401 && Date.now() - confirmed < document.body.dataset.idleMinutes * 60000) {
    return setTimeout(watchSession, 5000);
  }
  document.body.replaceChildren();
  location.replace(`/login?${new URLSearchParams({ next: location.pathname + location.search })}`);
}
if (document.body.dataset.idleMinutes) setTimeout(watchSession, 5000);

// Lists that keep themselves up to date.

const parsed = (text) => new DOMParser().parseFromString(text, "text/html");

async function refresh() {
  const began = performance.now();
  try {
    const answer = await inBackground(location.href);
    if (answer.status === 401) return;
    if (!answer.ok) throw new Error(answer.statusText);
    const fresh = parsed(await answer.text());
    const focused = document.activeElement.dataset.row;
    for (const part of all("[data-live]")) {
      const newer = fresh.getElementById(part.id);
      if (newer.innerHTML !== part.innerHTML) part.replaceWith(newer);
    }
    document.title = fresh.title;
    if (focused) one(`[data-row="${focused}"]`)?.focus({ preventScroll: true });
    one("#stale").hidden = true;
  } catch {
    one("#stale").hidden = false;
  }
  setTimeout(refresh, Math.max(2000, 5 * Math.min(6000, performance.now() - began)));
}
if (one("#rows[data-live]:not([hidden])")) setTimeout(refresh, 2000);

// A sample's image counts as looked at only once its picture has arrived.

const arriving = all("[data-sampled]").map((picture) =>
  picture.decode().then(
    () => (picture.parentElement.querySelector("input").disabled = false),
    () => ([picture.hidden, picture.parentElement.querySelector(".gone").hidden] = [true, false]),
  ),
);
for (const closeUp of all(".close-up")) closeUp.decode().catch(() => closeUp.remove());
Promise.all(arriving).then(() => one("#looked")?.removeAttribute("disabled"));

// A case follows its side on the way to the PACS.

async function watchDelivery({ case: id, text }) {
  const answer = await inBackground(`/api/cases/${id}`).then((each) => each.json()).catch(() => ({}));
  const busy = leaving || one("dialog[open]");
  if (answer.id && answer.pacs?.text !== text && !busy) return location.reload();
  setTimeout(watchDelivery, 2000, { case: id, text });
}
const delivery = one("#delivery")?.dataset;
if (/waiting|undoing|failed/.test(delivery?.state)) setTimeout(watchDelivery, 1000, delivery);

// The page that reads images. It reads them one after another, and shows one at a time.

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

async function readingOf(file) {
  const limit = one(".drop").dataset.limit;
  if (file.size > limit * 1e6) return `It is larger than ${limit} MB, so it was not read.`;
  try {
    const headers = { "X-CSRF-Token": one("[name=csrf]").value };
    const answer = await fetch("/read", { method: "POST", body: file, headers });
    const page = parsed(await answer.text());
    return answer.ok ? page.querySelector(".read") : page.querySelector("#problem").textContent;
  } catch {
    return "It could not be sent. Check the connection, and try again.";
  }
}

let latest;
async function read(files) {
  const [most, result] = [+one(".drop").dataset.most, one("#result")];
  const rows = files.slice(0, most).map((file) => {
    const row = make("li", { className: "row" });
    row.append(make("button", { textContent: file.name, disabled: true }), make("span", { textContent: "Reading…" }));
    return row;
  });
  const [list, shown] = [make("ul", { className: "stack tight" }), make("div")];
  list.append(...rows);
  if (files.length > most) {
    list.append(make("li", { className: "notice", textContent: `Only the first ${most} of ${files.length} files are read.` }));
  }
  result.replaceChildren(list, shown);
  latest = files;
  for (const [number, row] of rows.entries()) {
    const reading = await readingOf(files[number]);
    if (latest !== files) return;
    const [button, outcome] = row.children;
    outcome.textContent = reading.querySelector?.("h1").textContent ?? reading;
    if (typeof reading === "string") continue;
    button.disabled = false;
    button.onclick = () => {
      for (const each of rows) each.firstChild.ariaPressed = each === row;
      shown.replaceChildren(reading.cloneNode(true));
      one("#file-name").textContent = button.textContent;
      startViewer(one(".viewer"));
    };
    if (!shown.firstChild) button.onclick();
  }
}

if (one(".drop")) {
  one(".drop input").onchange = ({ target }) => {
    if (target.files.length) read([...target.files]);
    target.value = "";
    target.blur();
  };
  for (const kind of ["dragover", "dragleave", "drop"]) {
    addEventListener(kind, (event) => {
      event.preventDefault();
      one(".drop").classList.toggle("over", kind === "dragover");
      if (kind === "drop" && event.dataTransfer.files.length) read([...event.dataTransfer.files]);
    });
  }
}
