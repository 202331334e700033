const byId = id => document.getElementById(id);
const control = order => document.querySelector(`[data-order="${order}"]`);

function notice(text) {
  byId("notice").textContent = text;
  byId("notice").hidden = !text;
}

// Tiles are changed in place, and ordered by style, because a frame that is moved loads again.
function showWall(fresh) {
  const wall = byId("wall"), tiles = [...fresh.children];
  wall.classList.toggle("many", tiles.length > 12);
  [...wall.children].filter(old => !tiles.some(tile => tile.id === old.id)).forEach(old => old.remove());
  let loads = 6; // more at once would stall the page
  tiles.forEach((tile, place) => {
    const shown = byId(tile.id) ?? wall.appendChild(tile.cloneNode(true)), source = tile.dataset.source;
    shown.className = tile.className;
    shown.style.order = place;
    shown.lastElementChild.replaceWith(tile.lastElementChild);
    const screen = shown.firstElementChild;
    if (!source) {
      screen.replaceChildren();
    } else if (screen.firstElementChild?.src !== source && loads-- > 0) {
      const frame = Object.assign(document.createElement("iframe"), {title: tile.id, tabIndex: -1});
      frame.sandbox = "allow-same-origin";
      frame.src = source;
      screen.replaceChildren(frame);
    }
  });
}

function show(view) {
  const part = id => view.getElementById(id), {emergency, room, rate} = part("state").dataset;
  control("emergency on").hidden = emergency === "true";
  control("emergency off").hidden = emergency !== "true";
  byId("room").hidden = !room;
  control("room pause").hidden = room !== "waiting";
  control("room resume").hidden = room === "waiting";
  control("room rate").rate.placeholder = rate;
  showWall(part("wall"));
  ["state", "figures", "others"].forEach(id => byId(id).replaceWith(part(id)));
}

async function refresh() {
  try {
    const response = await fetch("view", {signal: AbortSignal.timeout(5000)}), text = await response.text();
    if (!response.ok) throw new Error(text);
    if (text) show(new DOMParser().parseFromString(text, "text/html"));
    if (document.body.classList.contains("stale")) notice("");
    document.body.classList.remove("stale");
  } catch {
    document.body.classList.add("stale");
    notice("These figures are old: `primetime dashboard` does not answer. If it was restarted, open its new address.");
  }
  setTimeout(refresh, 1000);
}

for (const element of document.querySelectorAll("[data-order]")) {
  const isForm = element instanceof HTMLFormElement;
  element.addEventListener(isForm ? "submit" : "click", async event => {
    event.preventDefault();
    if (element.dataset.ask && !confirm(element.dataset.ask)) return;
    element.disabled = true;
    try {
      const response = await fetch("do/" + element.dataset.order, {method: "POST", body: new URLSearchParams(isForm ? new FormData(element) : "")});
      notice(response.ok ? "" : await response.text());
      if (isForm && response.ok) element.reset();
    } catch {
      notice("That was not sent. Use `primetime " + element.dataset.order + "`.");
    }
    element.disabled = false;
  });
}
refresh();
