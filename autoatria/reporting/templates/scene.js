// Loading and unpacking a case's voxels and surfaces, as reporting/scene.py packs them.

const KEPT_SCENES = 6;
const RATIO_STEPS = 100;
const scenes = new Map();

function decoded(text) {
  const letters = atob(text),
    bytes = new Uint8Array(letters.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = letters.charCodeAt(n);
  return bytes;
}

async function unpacked(text) {
  if (!text) return null;
  const stream = new Blob([decoded(text)]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Gives three rows: x, y and z of points, or the corners of triangles.
async function unpackedRows(text) {
  const bytes = await unpacked(text),
    numbers = new Uint16Array(bytes.length / 2),
    count = numbers.length / 3;
  for (let n = 0; n < numbers.length; n++)
    numbers[n] = (n && numbers[n - 1]) + bytes[n] + 256 * bytes[numbers.length + n];
  return [0, 1, 2].map(row => numbers.subarray(row * count, (row + 1) * count));
}

async function unpackedGrey(mosaic, [wide, deep, tall]) {
  if (!mosaic) return null;
  const image = await createImageBitmap(new Blob([decoded(mosaic.jpeg)], { type: "image/jpeg" }));
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, image.width, image.height).data,
    grey = new Uint8Array(wide * deep * tall);
  for (let z = 0, voxel = 0; z < tall; z++) {
    const top = Math.floor(z / mosaic.columns) * mosaic.height,
      left = (z % mosaic.columns) * mosaic.width;
    for (let y = 0; y < deep; y++) {
      const first = 4 * ((top + y) * image.width + left);
      for (let x = 0; x < wide; x++) grey[voxel++] = pixels[first + 4 * x];
    }
  }
  return grey;
}

async function unpackedSurface(packed) {
  const [points, triangles, parts, ratios] = await Promise.all([
    unpackedRows(packed.points),
    unpackedRows(packed.triangles),
    unpacked(packed.parts),
    unpacked(packed.ratios),
  ]);
  return { structure: packed.structure, points, triangles, parts, ratios, normals: normalsOf(points, triangles) };
}

async function loadScene(path) {
  const script = element("script", { src: path });
  await new Promise((onload, onerror) => document.head.append(Object.assign(script, { onload, onerror }))).finally(() =>
    script.remove(),
  );
  const packed = script.scene;
  const [grey, structures, parts, ...surfaces] = await Promise.all([
    unpackedGrey(packed.grey, packed.shape),
    unpacked(packed.structures),
    unpacked(packed.parts),
    ...packed.surfaces.map(unpackedSurface),
  ]);
  return { ...packed, grey, structures, parts, surfaces };
}

function sceneOf(shown) {
  const scene = scenes.get(shown) ?? loadScene(shown.scene);
  scenes.delete(shown);
  scenes.set(shown, scene);
  if (scenes.size > KEPT_SCENES) scenes.delete(scenes.keys().next().value);
  scene.catch(() => scenes.delete(shown));
  return scene;
}
