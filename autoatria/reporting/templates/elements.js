// What every part of the page uses. Users' text enters the page only as text nodes and attributes.

const byId = id => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const drawing = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const badge = (kind, text = kind) => (text ? element("span", { class: `badge ${kind}` }, text) : "");
const addressOf = shown => `#${encodeURIComponent(shown.name)}`;
const rgb = colour => `rgb(${colour.join()})`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const unique = values => [...new Set(values)];

const titleOf = column =>
  content.titles[column] ?? column.replace("iir_above_", "IIR > ").replaceAll("_", " ").replace(/ mm2$/, " mm²");

function formatted(column, value) {
  if (value === null || value === undefined) return "";
  if (column.includes("_above_")) return `${(100 * value).toFixed(1)}%`;
  return value.toFixed(column === "veins" ? 0 : column === "expected_dice" ? 2 : 1);
}

function complain(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

// Gives a canvas as many pixels as it covers on the screen, and a context that draws in CSS pixels.
function cleared(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: "12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  return context;
}

function canvasOf(pixels) {
  const canvas = element("canvas", { width: pixels.width, height: pixels.height });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}
