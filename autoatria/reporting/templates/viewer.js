// One case: its planes and surface, what was found, and the controls that move through them.

const HEADLINE = ["expected_dice", "volume_ml", "body_volume_ml", "appendage_volume_ml", "veins", "body_ap_mm"];
const FROM_BEHIND = { yaw: 0, pitch: 0.15 };
const RADIANS_A_PIXEL = 0.012;
// A mouse's notch is one slice. A touchpad's many small steps add up to one.
const WHEEL_PIXELS = 25;

const panes = [...byId("panes").children],
  canvases = panes.map(pane => pane.querySelector("canvas"));
// `scene` is null until the case has loaded. The overlay, the plane and the wish for a colouring outlast a case.
const view = {
  shown: null,
  scene: null,
  isSeen: false,
  position: [],
  turn: FROM_BEHIND,
  plane: 0,
  hasOverlay: true,
  wish: null,
  colouring: "",
};

function colourings({ surfaces }) {
  const possible = {
    fibrosis: surfaces.some(own => own.ratios),
    parts: surfaces.some(own => own.parts),
    structures: true,
  };
  return Object.keys(possible).filter(name => possible[name]);
}

function redrawSlices(planes = [0, 1, 2]) {
  for (const n of view.scene ? planes : []) {
    const axis = PLANES[n].cut;
    Object.assign(panes[n].querySelector("input"), { max: view.scene.shape[axis] - 1, value: view.position[axis] });
    drawSlice(canvases[n], PLANES[n], view);
  }
}

function redraw() {
  byId("overlay").ariaPressed = view.hasOverlay;
  if (!view.scene) return;
  const possible = colourings(view.scene);
  view.colouring = possible.includes(view.wish) ? view.wish : possible[0];
  byId("colouring").lastChild.textContent = `Colour: ${view.colouring}`;
  byId("legend").replaceChildren(...legendOf(view));
  redrawSlices();
  drawSurfaces(canvases[3], view);
}

function pickPlane(plane) {
  view.plane = plane;
  panes.forEach((pane, n) => pane.classList.toggle("active", n === plane));
}

function scroll(slices) {
  if (!view.scene) return;
  const axis = PLANES[view.plane].cut;
  view.position = view.position.with(axis, clamp(view.position[axis] + slices, 0, view.scene.shape[axis] - 1));
  redrawSlices();
}

function turnSurface(right, down) {
  if (!view.scene) return;
  view.turn = { yaw: view.turn.yaw + right, pitch: clamp(view.turn.pitch + down, -Math.PI / 2, Math.PI / 2) };
  drawSurfaces(canvases[3], view);
}

function measureTable(measures, columns) {
  const number = (tag, text) => element(tag, { class: "number" }, text);
  const rows = columns.map(column =>
    element(
      "tr",
      {},
      element("th", {}, titleOf(column)),
      ...Object.values(measures).map(own => number("td", formatted(column, own[column]))),
    ),
  );
  return element(
    "table",
    {},
    element("tr", {}, element("th"), ...Object.keys(measures).map(name => number("th", name))),
    ...rows,
  );
}

function findings(shown) {
  const columns = unique(Object.values(shown.measures).flatMap(Object.keys));
  const first = [...HEADLINE.filter(column => columns.includes(column)), fibrosisColumn(columns)].filter(Boolean);
  const rest = measureTable(
    shown.measures,
    columns.filter(column => !first.includes(column)),
  );
  return [
    ...(shown.comment && !content.takesDecisions ? [element("p", {}, `Comment: ${shown.comment}`)] : []),
    ...shown.flags.map(flag => element("p", { class: "flag" }, flag)),
    ...(columns.length
      ? [measureTable(shown.measures, first), element("details", {}, element("summary", {}, "Other measures"), rest)]
      : []),
    ...shown.notes.map(note => element("p", { class: "note" }, note)),
  ];
}

function showInstead(...nodes) {
  byId("instead").replaceChildren(...nodes);
  byId("instead").hidden = !nodes.length;
  byId("panes").hidden = Boolean(nodes.length);
}

const neighbour = step => listed[listed.indexOf(view.shown) + step];

async function showCase(shown) {
  Object.assign(view, { shown, scene: null, isSeen: false });
  byId("name").textContent = byId("name").title = shown.name;
  byId("place").textContent = listed.includes(shown) ? `${listed.indexOf(shown) + 1} of ${listed.length}` : "";
  byId("previous").disabled = !neighbour(-1);
  byId("findings").replaceChildren(...findings(shown));
  byId("legend").replaceChildren();
  byId("comment").value = shown.comment;
  showDecision();
  // Another case's pictures must never stand under this name.
  canvases.forEach(cleared);
  if (shown.scene) {
    showInstead();
    const scene = await sceneOf(shown).catch(() => null);
    if (view.shown !== shown) return;
    if (scene) Object.assign(view, { scene, position: scene.centre, turn: FROM_BEHIND, isSeen: true });
    else
      showInstead(
        content.takesDecisions
          ? "Its pictures did not load. Check that the review command is running, and that the folder named report is whole."
          : "Its pictures did not load. Keep this page beside the folder named report.",
      );
  } else {
    showInstead(
      shown.still ? element("img", { src: shown.still, alt: "Three slices and the surface" }) : "It has no pictures.",
    );
    view.isSeen = Boolean(shown.still);
  }
  redraw();
  showDecision();
  byId("viewer").dataset.drawn = shown.name;
  // The next case loads once this one is on the screen.
  const next = neighbour(1);
  if (next?.scene) requestAnimationFrame(() => setTimeout(sceneOf, 0, next));
}

function onDrag(canvas, move) {
  canvas.onpointerdown = event => {
    canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove(event);
  };
  canvas.onpointermove = event => view.scene && canvas.hasPointerCapture(event.pointerId) && move(event);
}

PLANES.forEach((plane, n) => {
  let rolled = 0;
  panes[n].onpointerenter = () => pickPlane(n);
  panes[n].onwheel = event => {
    event.preventDefault();
    pickPlane(n);
    if (Math.abs((rolled += event.deltaY)) < WHEEL_PIXELS) return;
    scroll(-Math.sign(rolled));
    rolled = 0;
  };
  panes[n].querySelector("input").oninput = event => {
    pickPlane(n);
    scroll(event.target.value - view.position[plane.cut]);
  };
  onDrag(canvases[n], event => {
    view.position = positionAt(canvases[n], plane, view, event.offsetX, event.offsetY);
    redrawSlices();
  });
});
onDrag(canvases[3], event => turnSurface(RADIANS_A_PIXEL * event.movementX, RADIANS_A_PIXEL * event.movementY));
byId("overlay").onclick = () => {
  view.hasOverlay = !view.hasOverlay;
  redraw();
};
byId("colouring").onclick = () => {
  const possible = view.scene ? colourings(view.scene) : [];
  view.wish = possible[(possible.indexOf(view.colouring) + 1) % possible.length];
  redraw();
};
addEventListener("resize", redraw);
pickPlane(0);
