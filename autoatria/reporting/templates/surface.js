// The turning surface. It is drawn by the CPU, since remote desktops and hospital machines often have no WebGL.

const LIGHT = [-0.35, 0.43, 0.83];
const DIRECTIONS = { L: [1, 0, 0], R: [-1, 0, 0], P: [0, 1, 0], A: [0, -1, 0], S: [0, 0, 1], I: [0, 0, -1] };

const dot = (first, second) => first[0] * second[0] + first[1] * second[1] + first[2] * second[2];

function normalsOf([x, y, z], [first, second, third]) {
  const normals = [0, 1, 2].map(() => new Float32Array(x.length));
  first.forEach((a, n) => {
    const b = second[n],
      c = third[n];
    const ux = x[b] - x[a],
      uy = y[b] - y[a],
      uz = z[b] - z[a],
      vx = x[c] - x[a],
      vy = y[c] - y[a],
      vz = z[c] - z[a];
    for (const point of [a, b, c]) {
      normals[0][point] += uy * vz - uz * vy;
      normals[1][point] += uz * vx - ux * vz;
      normals[2][point] += ux * vy - uy * vx;
    }
  });
  return normals;
}

// Gives the patient directions of the screen's right, its top and the viewer. With no turn, the view is from behind.
function screenAxes({ yaw, pitch }) {
  const [cos, sin] = [Math.cos, Math.sin];
  return [
    [-cos(yaw), sin(yaw), 0],
    [-sin(yaw) * sin(pitch), -cos(yaw) * sin(pitch), cos(pitch)],
    [sin(yaw) * cos(pitch), cos(yaw) * cos(pitch), sin(pitch)],
  ];
}

const along = ([x, y, z], axis) =>
  new Float32Array(x.length).map((_, n) => x[n] * axis[0] + y[n] * axis[1] + z[n] * axis[2]);

function ballAround(surfaces) {
  const centre = [0, 1, 2].map(axis => {
    const values = surfaces.flatMap(surface => [Math.min(...surface.points[axis]), Math.max(...surface.points[axis])]);
    return (Math.min(...values) + Math.max(...values)) / 2;
  });
  let radius = 1;
  for (const {
    points: [x, y, z],
  } of surfaces) {
    x.forEach((_, n) => (radius = Math.max(radius, Math.hypot(x[n] - centre[0], y[n] - centre[1], z[n] - centre[2]))));
  }
  return { centre, radius };
}

const RATIO_COLOURS = Array.from({ length: 256 }, (_, step) => {
  const scale = content.fibrosis.scale,
    ratio = clamp(step / RATIO_STEPS, scale[0][0], scale.at(-1)[0]);
  const above = Math.max(
      scale.findIndex(([stop]) => stop >= ratio),
      1,
    ),
    [[low, from], [high, to]] = scale.slice(above - 1);
  return from.map((channel, n) => channel + ((to[n] - channel) * (ratio - low)) / (high - low));
});

// Gives a point's colour, or null where it shows the fibrosis map.
function pointColour(scene, surface, colouring, point) {
  const part = surface.parts?.[point];
  if (colouring === "fibrosis")
    return surface.ratios && (!part || content.fibrosis.walls.includes(part)) ? null : content.fibrosis.notWall;
  return ((colouring === "parts" && content.parts[part]) || scene.legend[surface.structure - 1]).colour;
}

function fillTriangle({ data, width, height }, depths, { x, y, z, light, ratios, colours }, a, b, c) {
  const area = (x[b] - x[a]) * (y[c] - y[a]) - (x[c] - x[a]) * (y[b] - y[a]);
  // Rows run downwards, so a triangle that faces the viewer has a negative area.
  if (area >= 0) return;
  const left = Math.max(Math.ceil(Math.min(x[a], x[b], x[c])), 0),
    right = Math.min(Math.max(x[a], x[b], x[c]), width - 1);
  const top = Math.max(Math.ceil(Math.min(y[a], y[b], y[c])), 0),
    bottom = Math.min(Math.max(y[a], y[b], y[c]), height - 1);
  for (let row = top; row <= bottom; row++) {
    for (let column = left; column <= right; column++) {
      const v = ((column - x[a]) * (y[c] - y[a]) - (x[c] - x[a]) * (row - y[a])) / area;
      const w = ((x[b] - x[a]) * (row - y[a]) - (column - x[a]) * (y[b] - y[a])) / area;
      const u = 1 - v - w,
        pixel = row * width + column,
        depth = u * z[a] + v * z[b] + w * z[c];
      if (u < -1e-6 || v < -1e-6 || w < -1e-6 || depth < depths[pixel]) continue;
      depths[pixel] = depth;
      const shade = u * light[a] + v * light[b] + w * light[c];
      // The nearest corner's colour makes a smoother border than one colour a triangle would.
      const own =
        colours[u > Math.max(v, w) ? a : v > w ? b : c] ??
        RATIO_COLOURS[Math.round(u * ratios[a] + v * ratios[b] + w * ratios[c])];
      for (let channel = 0; channel < 3; channel++) data[4 * pixel + channel] = own[channel] * shade;
      data[4 * pixel + 3] = 255;
    }
  }
}

function drawSurfaces(canvas, { scene, colouring, turn }) {
  const context = cleared(canvas),
    axes = screenAxes(turn);
  if (!scene.surfaces.length || !canvas.width || !canvas.height) return;
  const { centre, radius } = (scene.ball ??= ballAround(scene.surfaces));
  const pixels = new ImageData(canvas.width, canvas.height),
    depths = new Float32Array(canvas.width * canvas.height).fill(-Infinity);
  const scale = (0.52 * Math.min(canvas.width, canvas.height)) / radius;
  const [middleX, middleY] = axes.map(axis => dot(centre, axis));
  const lamp = [0, 1, 2].map(n =>
    dot(
      LIGHT,
      axes.map(axis => axis[n]),
    ),
  );
  // A map keeps more of its colour in the shade, so that it can be read against its bar.
  const shadow = colouring === "fibrosis" ? 0.4 : 0.62;
  for (const surface of scene.surfaces) {
    const [x, y, z] = axes.map(axis => along(surface.points, axis)),
      [first, second, third] = surface.triangles;
    const [nx, ny, nz] = surface.normals;
    const projected = {
      x: x.map(own => canvas.width / 2 + scale * (own - middleX)),
      y: y.map(own => canvas.height / 2 - scale * (own - middleY)),
      z,
      light: along(surface.normals, lamp).map(
        (own, n) => 1 - shadow * (1 - Math.max(own / Math.hypot(nx[n], ny[n], nz[n]) || 0, 0)),
      ),
      ratios: surface.ratios,
      colours: Array.from(x, (_, n) => pointColour(scene, surface, colouring, n)),
    };
    first.forEach((a, n) => fillTriangle(pixels, depths, projected, a, second[n], third[n]));
  }
  context.putImageData(pixels, 0, 0);
  context.fillStyle = "#d0d7de";
  for (const [letter, direction] of Object.entries(DIRECTIONS)) {
    const [right, up, near] = axes.map(axis => dot(direction, axis));
    if (near > -0.7) context.fillText(letter, 36 + 22 * right, canvas.clientHeight - 36 - 22 * up);
  }
}

function colourBar() {
  const { title, scale, notWall } = content.fibrosis;
  const height = ratio => `${(100 * (ratio - scale[0][0])) / (scale.at(-1)[0] - scale[0][0])}%`;
  const ramp = `background: linear-gradient(to top, ${scale.map(([ratio, colour]) => `${rgb(colour)} ${height(ratio)}`)})`;
  const ticks = scale.map(([ratio]) => element("span", { style: `bottom: ${height(ratio)}` }, String(ratio)));
  return [
    element("p", {}, title),
    element("div", { class: "bar", style: ramp }, ...ticks),
    key({ name: "not counted", colour: notWall }),
  ];
}

const key = ({ name, colour }) => element("p", {}, element("i", { style: `background: ${rgb(colour)}` }), name);

function legendOf({ scene, colouring }) {
  if (colouring === "fibrosis") return colourBar();
  return scene.surfaces.flatMap(({ structure, parts }) =>
    colouring === "parts" && parts
      ? unique(parts)
          .sort((first, second) => first - second)
          .map(part => key(content.parts[part] ?? scene.legend[structure - 1]))
      : key(scene.legend[structure - 1]),
  );
}
