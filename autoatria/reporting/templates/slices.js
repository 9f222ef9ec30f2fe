// The three planes, as radiologists view them. Voxels are in LPS order, with x running fastest.

const PLANES = [
  { cut: 2, across: 0, down: 1, letters: "RA" },
  { cut: 1, across: 0, down: 2, letters: "RS" },
  { cut: 0, across: 1, down: 2, letters: "AS" },
];
const TINT = 36;

// The head is at the top, so rows run against z.
const flipped = (scene, plane, row) => (plane.down === 2 ? scene.shape[2] - 1 - row : row);

// Says where a plane's voxels lie on its canvas. It has the same scale as the other two, so that sizes compare.
function frameOf(scene, plane, canvas) {
  const [wide, deep, tall] = scene.shape.map((count, axis) => count * scene.spacing[axis]);
  const scale = Math.min(canvas.clientWidth / Math.max(wide, deep), canvas.clientHeight / Math.max(deep, tall));
  const [columns, rows] = [scene.shape[plane.across], scene.shape[plane.down]];
  const [width, height] = [scale * scene.spacing[plane.across], scale * scene.spacing[plane.down]];
  const [left, top] = [(canvas.clientWidth - columns * width) / 2, (canvas.clientHeight - rows * height) / 2];
  return { columns, rows, width, height, left, top };
}

function cutOut(voxels, scene, plane, index) {
  const strides = [1, scene.shape[0], scene.shape[0] * scene.shape[1]];
  const [columns, rows] = [scene.shape[plane.across], scene.shape[plane.down]],
    slice = new Uint8Array(columns * rows);
  for (let row = 0; voxels && row < rows; row++) {
    const first = index * strides[plane.cut] + flipped(scene, plane, row) * strides[plane.down];
    for (let column = 0; column < columns; column++)
      slice[row * columns + column] = voxels[first + column * strides[plane.across]];
  }
  return slice;
}

// Gives a path around each colour's voxels, through the midpoints between those inside and outside.
function outlines(colours, { columns, rows, width, height, left, top }) {
  const paths = new Map();
  const at = (column, row) => (column >= 0 && column < columns ? colours[row * columns + column] : undefined);
  for (let row = 0; row <= rows; row++) {
    for (let column = 0; column <= columns; column++) {
      const corners = [at(column - 1, row - 1), at(column, row - 1), at(column, row), at(column - 1, row)];
      if (corners[0] === corners[1] && corners[1] === corners[2] && corners[2] === corners[3]) continue;
      const [x, y] = [left + column * width, top + row * height];
      const sides = [
        [x, y - height / 2],
        [x + width / 2, y],
        [x, y + height / 2],
        [x - width / 2, y],
      ];
      for (const colour of unique(corners).filter(Boolean)) {
        if (!paths.has(colour)) paths.set(colour, new Path2D());
        sides
          .filter((_, n) => (corners[n] === colour) !== (corners[(n + 1) % 4] === colour))
          .forEach((point, n) => paths.get(colour)[n % 2 ? "lineTo" : "moveTo"](...point));
      }
    }
  }
  return paths;
}

function drawOverlay(context, frame, structures, parts, legend) {
  const colours = Array.from(structures, (number, n) =>
    number ? (content.parts[parts[n]] ?? legend[number - 1]).colour : undefined,
  );
  const tint = new ImageData(frame.columns, frame.rows);
  colours.forEach((colour, n) => {
    if (!colour) return;
    tint.data.set(colour, 4 * n);
    tint.data[4 * n + 3] = TINT;
  });
  context.drawImage(canvasOf(tint), frame.left, frame.top, frame.columns * frame.width, frame.rows * frame.height);
  Object.assign(context, { lineWidth: 1.4, lineCap: "round" });
  for (const [colour, path] of outlines(colours, frame)) {
    context.strokeStyle = rgb(colour);
    context.stroke(path);
  }
}

function drawSlice(canvas, plane, { scene, position, hasOverlay, colouring }) {
  const context = cleared(canvas),
    frame = frameOf(scene, plane, canvas);
  const [right, bottom] = [frame.left + frame.columns * frame.width, frame.top + frame.rows * frame.height];
  const slice = voxels => cutOut(voxels, scene, plane, position[plane.cut]);
  const pixels = new ImageData(frame.columns, frame.rows);
  const grey = slice(scene.grey),
    channels = pixels.data;
  for (let n = 0; n < channels.length; n++) channels[n] = n % 4 === 3 ? 255 : grey[n >> 2];
  context.drawImage(canvasOf(pixels), frame.left, frame.top, right - frame.left, bottom - frame.top);
  if (hasOverlay) {
    drawOverlay(
      context,
      frame,
      slice(scene.structures),
      slice(colouring === "structures" ? null : scene.parts),
      scene.legend,
    );
  }
  // Marks on the edges show where the other two planes cut this one, and cover no anatomy.
  const x = frame.left + (position[plane.across] + 0.5) * frame.width;
  const y = frame.top + (flipped(scene, plane, position[plane.down]) + 0.5) * frame.height;
  Object.assign(context, { fillStyle: "white", shadowColor: "black", shadowBlur: 3 });
  for (const mark of [
    [x, frame.top, 1, 7],
    [x, bottom - 7, 1, 7],
    [frame.left, y, 7, 1],
    [right - 7, y, 7, 1],
  ])
    context.fillRect(...mark);
  context.fillText(plane.letters[0], Math.max(frame.left - 10, 14), canvas.clientHeight / 2);
  context.fillText(plane.letters[1], canvas.clientWidth / 2, Math.max(frame.top - 10, 18));
}

// Gives the position with the two axes that a plane shows moved to a point on its canvas.
function positionAt(canvas, plane, { scene, position }, x, y) {
  const frame = frameOf(scene, plane, canvas);
  const column = clamp(Math.floor((x - frame.left) / frame.width), 0, frame.columns - 1);
  const row = clamp(Math.floor((y - frame.top) / frame.height), 0, frame.rows - 1);
  return position.with(plane.across, column).with(plane.down, flipped(scene, plane, row));
}
