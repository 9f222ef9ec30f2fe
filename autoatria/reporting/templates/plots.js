// A plot of each structure's volumes: one dot a case, stacked where they crowd, over the middle half of the cohort.

const PLOT = { width: 306, height: 120, margin: 14, axis: 20 };
// Quartiles of fewer cases say too little to call any an outlier.
const FEWEST_FOR_OUTLIERS = 5;

function quantile(sorted, share) {
  const place = share * (sorted.length - 1),
    below = Math.floor(place);
  return sorted[below] + (place - below) * (sorted[Math.ceil(place)] - sorted[below]);
}

function roundTicks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find(factor => (high - low) / (factor * power) <= 6);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, n) =>
    Number(((first + n) * step).toPrecision(6)),
  );
}

function volumePlot(structure) {
  const dots = content.cases
    .map(shown => ({ shown, volume: measureOf(shown, structure, "volume_ml") }))
    .filter(dot => dot.volume !== null)
    .sort((first, second) => first.volume - second.volume);
  const volumes = dots.map(dot => dot.volume);
  const [lower, median, upper] = [0.25, 0.5, 0.75].map(share => quantile(volumes, share));
  const reach = dots.length < FEWEST_FOR_OUTLIERS ? Infinity : 1.5 * (upper - lower);
  const outliers = dots.filter(dot => dot.volume < lower - reach || dot.volume > upper + reach);

  const ticks = roundTicks(0.98 * volumes[0], 1.02 * volumes.at(-1) || 1),
    floor = PLOT.height - PLOT.axis;
  const across = volume =>
    PLOT.margin + ((volume - ticks[0]) / (ticks.at(-1) - ticks[0])) * (PLOT.width - 2 * PLOT.margin);
  const radius = dots.length > 150 ? 2.2 : 4,
    stacks = new Map();
  for (const dot of dots) {
    const bin = Math.round(across(dot.volume) / (2 * radius));
    stacks.set(bin, (dot.level = stacks.get(bin) ?? 0) + 1);
  }
  const rise = Math.min(2 * radius + 1, (floor - 12) / Math.max(...stacks.values()));
  const label = dot => `${dot.shown.name} (${formatted("volume_ml", dot.volume)} mL)`;
  const circle = dot => {
    const isOutlier = outliers.includes(dot),
      kind = `${dot.shown.status} ${isOutlier ? "outlier" : ""}`;
    const place = { cx: across(dot.volume), cy: floor - 6 - rise * dot.level, r: isOutlier ? 4 : radius };
    const link = { href: addressOf(dot.shown), tabindex: -1 };
    return drawing("a", link, drawing("circle", { ...place, class: kind }, drawing("title", {}, label(dot))));
  };
  const [least, middle, most] = [lower, median, upper].map(volume => formatted("volume_ml", volume));
  const links = outliers.flatMap((dot, n) => [
    n ? ", " : "Outliers: ",
    element("a", { href: addressOf(dot.shown) }, label(dot)),
  ]);
  return element(
    "section",
    {},
    element("h3", {}, `${structure} ${titleOf("volume_ml")}`),
    element("p", { class: "note" }, `Median ${middle}, middle half ${least} to ${most}`),
    drawing(
      "svg",
      { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": `The volumes of ${structure}` },
      drawing("rect", {
        x: across(lower),
        y: 4,
        width: across(upper) - across(lower),
        height: floor - 4,
        fill: "#eef1f5",
      }),
      drawing("path", { d: `M${across(median)} 4V${floor}M0 ${floor}H${PLOT.width}`, stroke: "#8c959f", fill: "none" }),
      ...ticks.map(tick => drawing("text", { x: across(tick), y: floor + 14 }, String(tick))),
      ...dots.map(circle),
    ),
    element("p", { class: "note outliers" }, ...links),
  );
}

byId("plots").append(...structureNames.map(volumePlot));
