"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const darkScheme = matchMedia("(prefers-color-scheme: dark)");

function setUpLinks() {
  // In a notebook's frame, following "#name" would load the notebook itself.
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link) return;
    event.preventDefault();
    const target = byId(link.getAttribute("href").slice(1));
    for (let each = target; each; each = each.parentElement) {
      if (each.matches("details")) each.open = true;
    }
    const listing = target.closest(".listing");
    if (target.matches("tr")) showRow(target);
    scrollBy(0, (listing ?? target).getBoundingClientRect().top - 56);
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
  });
  for (const listing of all(".listing")) {
    const place = () => {
      const row = listing.querySelector(".hot") ?? listing.querySelector(".loop");
      if (listing.open && row && !listing.dataset.placed) showRow(row);
    };
    listing.addEventListener("toggle", place);
    place();
  }
}

function showRow(row) {
  row.closest(".listing").dataset.placed = "yes";
  row.closest(".scroll").scrollTop = row.offsetTop - 140;
}

function setUpMap() {
  const tiles = all(".tile");
  const columns = Number(tiles[0].parentElement.style.getPropertyValue("--columns"));
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
  function choose(chosen) {
    for (const tile of tiles.filter((each) => !each.disabled)) {
      tile.setAttribute("aria-pressed", tile === chosen);
      tile.tabIndex = tile === chosen ? 0 : -1;
      byId(tile.getAttribute("aria-controls")).hidden = tile !== chosen;
    }
    chosen.focus();
  }
  tiles.forEach((tile, index) => {
    tile.addEventListener("click", () => choose(tile));
    tile.addEventListener("keydown", (event) => {
      const step = steps[event.key];
      if (!step) return;
      event.preventDefault();
      let next = index + step;
      while (tiles[next]?.disabled) next += step;
      if (tiles[next]) choose(tiles[next]);
    });
  });
}

// A state's pieces (gap before, length, gaps within), as a function from a cycle to the cycles spent in that state before it.
function accumulated(numbers) {
  const times = [0], totals = [0];
  for (let i = 0; i < numbers.length; i += 3) {
    const length = numbers[i + 1], start = times.at(-1) + numbers[i], total = totals.at(-1);
    times.push(start, start + length);
    totals.push(total, total + length - numbers[i + 2]);
  }
  return (cycle) => {
    let low = 0, high = times.length - 1;
    if (cycle >= times[high]) return totals[high];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (times[middle] <= cycle) low = middle; else high = middle;
    }
    const part = (cycle - times[low]) / (times[high] - times[low]);
    return totals[low] + part * (totals[high] - totals[low]);
  };
}

function colourOf(state) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.dataset.state = state;
  const colour = getComputedStyle(probe).color;
  probe.remove();
  return colour;
}

function drawLane({ element, layers }, colours, from, to, width) {
  const canvas = element.querySelector("canvas");
  canvas.width = width;
  const height = (canvas.height = Math.round(14 * devicePixelRatio));
  const context = canvas.getContext("2d");
  const step = (to - from) / width;
  const stacked = new Float64Array(width);
  for (const { state, before } of layers) {
    context.fillStyle = colours[state];
    let earlier = before(from), left = 0, top = 0, size = 0;
    for (let x = 0; x <= width; x++) {
      const later = x < width ? before(from + (x + 1) * step) : earlier;
      // However rare a state is, it stays visible.
      const own = later > earlier ? Math.max(1, Math.round((height * (later - earlier)) / step)) : 0;
      const ownTop = own && Math.max(0, height - stacked[x] - own);
      if (own !== size || ownTop !== top) {
        if (size) context.fillRect(left, top, x - left, size);
        [left, top, size] = [x, ownTop, own];
      }
      stacked[x] += own;
      earlier = later;
    }
  }
  const active = layers.filter((layer) => layer.isActive);
  const cycles = active.reduce((sum, { before }) => sum + before(to) - before(from), 0);
  element.lastElementChild.textContent = `${((100 * cycles) / (to - from)).toFixed(1)}%`;
}

const number = (value) => Math.round(value).toLocaleString("en-US");

function drawAxis(from, to) {
  const axis = byId("axis");
  const least = Math.max(1, ((to - from) * 100) / axis.clientWidth);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= least);
  axis.replaceChildren();
  for (let cycle = Math.ceil(from / step) * step; cycle < to - least * 0.7; cycle += step) {
    const tick = axis.appendChild(document.createElement("span"));
    tick.textContent = number(cycle);
    tick.style.left = `${(100 * (cycle - from)) / (to - from)}%`;
  }
}

function setUpTimeline() {
  const { end, layers } = JSON.parse(byId("spans").textContent);
  const box = byId("lanes"), axis = byId("axis"), selection = byId("selection");
  const states = [...new Set(layers.flat().map(([state]) => state))];
  const lanes = all(".lane[data-group]").map((element, index) => ({
    element,
    layers: layers[index]
      .map(([state, numbers]) => ({
        state,
        before: accumulated(numbers),
        isActive: state === "compute" || state === "running" || element.dataset.group.endsWith("trace"),
      }))
      .sort((one, other) => other.isActive - one.isActive),
  }));
  let from = 0, to = end, dragged = null;

  function draw() {
    const width = Math.round(axis.clientWidth * devicePixelRatio);
    if (!width) return;
    const colours = Object.fromEntries(states.map((state) => [state, colourOf(state)]));
    for (const lane of lanes) if (!lane.element.hidden) drawLane(lane, colours, from, to, width);
    drawAxis(from, to);
    byId("view").value = `cycles ${number(from)} to ${number(to)} (${number(to - from)})`;
  }
  function show(middle, length) {
    length = Math.min(end, Math.max(16, Math.round(length)));
    from = Math.min(end - length, Math.max(0, Math.round(middle - length / 2)));
    to = from + length;
    draw();
  }
  const moves = { "+": [0, 0.5], "=": [0, 0.5], "-": [0, 2], 0: [0, Infinity], ArrowLeft: [-0.25, 1], ArrowRight: [0.25, 1] };
  function move(key) {
    const [shift, scale] = moves[key];
    show((from + to) / 2 + shift * (to - from), scale * (to - from));
  }
  function offset(event) {
    return Math.min(axis.clientWidth, Math.max(0, event.clientX - axis.getBoundingClientRect().left));
  }

  for (const button of all("[data-key]")) button.addEventListener("click", () => move(button.dataset.key));
  box.addEventListener("keydown", (event) => {
    if (!moves[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    move(event.key);
  });
  box.addEventListener("pointerdown", (event) => {
    if (!event.target.matches("canvas") || event.button) return;
    dragged = offset(event);
    box.setPointerCapture(event.pointerId);
  });
  box.addEventListener("pointermove", (event) => {
    if (dragged === null) return;
    const left = axis.getBoundingClientRect().left - box.getBoundingClientRect().left;
    selection.hidden = false;
    selection.style.left = `${left + Math.min(dragged, offset(event))}px`;
    selection.style.width = `${Math.abs(offset(event) - dragged)}px`;
    selection.style.height = `${box.scrollHeight}px`;
  });
  box.addEventListener("pointerup", (event) => {
    const scale = (to - from) / axis.clientWidth, pixels = Math.abs(offset(event) - dragged);
    if (dragged !== null && pixels > 3) show(from + (scale * (dragged + offset(event))) / 2, scale * pixels);
  });
  box.addEventListener("lostpointercapture", () => {
    dragged = null;
    selection.hidden = true;
  });
  for (const choice of all(".controls input")) {
    choice.addEventListener("change", () => {
      for (const { element } of lanes) if (element.dataset.group === choice.value) element.hidden = !choice.checked;
      draw();
    });
  }
  new ResizeObserver(draw).observe(axis);
  darkScheme.addEventListener("change", draw);
  byId("theme").addEventListener("click", draw);
}

byId("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : darkScheme.matches;
  style.colorScheme = isDark ? "light" : "dark";
});
setUpLinks();
if (byId("array")) setUpMap();
if (byId("timeline")) setUpTimeline();
